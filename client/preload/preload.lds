/* A program may have a libnicd or a libstdc++ of its own. */
{
  local:
    _Z*;
    nicd_*;
};

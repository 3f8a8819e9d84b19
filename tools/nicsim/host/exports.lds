/* The program sees the replaced calls and nothing else. */
{
  global: __fxstat; __xstat; close; fstat; ioctl; open; sendto; socket; stat;
  local: *;
};

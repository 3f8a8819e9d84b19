/* The program sees the replaced calls and nothing else. */
{
  global: close; fstat; ioctl; open; sendto; socket; stat;
  local: *;
};

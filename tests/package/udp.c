/* A program that knows nothing of nicd. It waits for one of the demo's datagrams. */
#include <netinet/in.h>
#include <stdio.h>

int main(void) {
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(12345)};
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (bind(fd, (const struct sockaddr*)&address, sizeof address) != 0) return 1;
  char payload[9000];
  printf("received %zd bytes\n", recv(fd, payload, sizeof payload, 0));
  return 0;
}

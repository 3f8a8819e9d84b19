/* Stops one thread, which no signal can do, and holds it until it dies.   freeze TID */
#include <err.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char** argv) {
  if (argc != 2) errx(2, "usage: freeze TID");
  const pid_t thread = atoi(argv[1]);
  if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0)
    err(1, "ptrace");
  int status;
  do {
    if (waitpid(thread, &status, __WALL) < 0) err(1, "waitpid");
  } while (WIFSTOPPED(status));
  return 0;
}

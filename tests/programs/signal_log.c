/* Prints "ready", and then the number of each signal that it gets, until its input ends. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

int main(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  struct pollfd watched[] = {{signalfd(-1, &all, 0), POLLIN, 0}, {0, POLLIN, 0}};
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  struct signalfd_siginfo signal;
  while (poll(watched, 2, -1) > 0 && watched[0].revents && read(watched[0].fd, &signal, sizeof signal) > 0)
    printf("%u\n", signal.ssi_signo);
}

// A command that is interrupted, killed, forks and leaks, all in the middle of its calls.

#include "calls.h"
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

static void ignore(int signal) {}

static void *churn(void *unused) {
  for (int key = 0;;) {
    int map = create(BPF_MAP_TYPE_ARRAY, 4, 4, 1, 0);
    element(BPF_MAP_UPDATE_ELEM, map, &key, &key, 0), close(map);
  }
}

// Each call must take effect exactly once, although the handler does not ask for restarts.
static int mistakes_under_signals(void) {
  int queue = create(BPF_MAP_TYPE_QUEUE, 0, 4, 4096, 0), mistakes = 0, item;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, NULL);
  for (int at = 0; at < 2000; at++) {
    mistakes += element(BPF_MAP_UPDATE_ELEM, queue, NULL, &at, 0) != 0;
    if (at % 20 == 0) mistakes += close(create(BPF_MAP_TYPE_HASH, 4, 4, 1, 0)) != 0;
  }
  for (int at = 0; at < 2000; at++) mistakes += element(BPF_MAP_LOOKUP_AND_DELETE_ELEM, queue, NULL, &item, 0) || item != at;
  setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  close(queue);
  return mistakes;
}

// Each child dies while its threads make calls: by a signal, by exiting, or by starting a program.
static int children_that_ended(void) {
  int ended = 0;
  for (int round = 0; round < 60; round++) {
    pthread_t thread;
    int child = fork();
    if (!child) {
      pthread_create(&thread, NULL, churn, NULL), pthread_create(&thread, NULL, churn, NULL);
      if (round % 3 == 0) churn(NULL);
      usleep(50 * round);
      if (round % 3 == 1) execlp("true", "true", NULL);
      _exit(0);
    }
    if (round % 3 == 0) usleep(100 * round), kill(child, SIGSTOP), kill(child, SIGCONT), usleep(300), kill(child, SIGKILL);
    ended += waitpid(child, NULL, 0) == child;
  }
  return ended;
}

static int leak(void) {
  int result;
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 200});
  while ((result = create(BPF_MAP_TYPE_HASH, 4, 4, 1, 0)) >= 0) {}
  return result;
}

// Together these need several times the engine's room for values.
static int large_maps(void) {
  int made = 0;
  while (made < 12 && !close(create(BPF_MAP_TYPE_ARRAY, 4, 1024, 1 << 20, 0))) made++;
  return made;
}

int main(void) {
  SHOW(mistakes_under_signals());
  SHOW(children_that_ended());
  SHOW(BPF(BPF_MAP_GET_NEXT_ID));
  SHOW(large_maps());
  SHOW(constant(BPF_PROG_TYPE_SOCK_OPS, 0));
  SHOW(constant(BPF_PROG_TYPE_SOCK_OPS, 1));
  SHOW(leak());
}

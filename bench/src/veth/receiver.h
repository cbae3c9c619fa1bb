/* What the C receivers share. Each prints its count when it is ready and then for each line on
 * standard input, and ends when that does. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_ullong packets;

static void count(unsigned more)
{
	unsigned long long total = atomic_load_explicit(&packets, memory_order_relaxed) + more;
	atomic_store_explicit(&packets, total, memory_order_relaxed);
}

static void require(int holds, const char *what, const char *why)
{
	if (!holds) {
		fprintf(stderr, "cannot %s: %s\n", what, why);
		exit(1);
	}
}

static int serve(void *(*receive)(void *))
{
	pthread_t thread;
	require(!pthread_create(&thread, NULL, receive, NULL), "receive", "no thread");
	do {
		printf("%llu\n", atomic_load(&packets));
		fflush(stdout);
	} while (getchar() != EOF);
	_Exit(0);
}

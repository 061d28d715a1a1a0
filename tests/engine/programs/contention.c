/* Two threads work apart, and then count in one line, so many times. */
#include <pthread.h>
#include <stdlib.h>

enum { APART = 1000000, TOGETHER = 400000, WORDS_APART = 32 };
static _Alignas(128) volatile long counters[3 * WORDS_APART];
static pthread_barrier_t barrier;
static int rounds;

static __attribute__((noinline)) void count(volatile long *counter, int times) {
    pthread_barrier_wait(&barrier);
    while (times--)
        ++*counter;
}

static void *work(void *argument) {
    long me = (long)argument;
    for (int round = 0; round < rounds; round++) {
        count(&counters[(1 + me) * WORDS_APART], APART);
        count(&counters[me], TOGETHER);
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t other;
    rounds = count > 1 ? atoi(arguments[1]) : 1;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&other, NULL, work, (void *)1);
    work(NULL);
    pthread_join(other, NULL);
}

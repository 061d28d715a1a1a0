/* Says "ready", and then obeys lines on standard input, answering each with "done". Meanwhile
 * threads sleep in several kinds of call, compute and take signals; any failure ends it with 99. */
#include "check.h"

#include <cpuscope.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>

static int never[2], no_events;
static _Atomic long handled;

static void *reads(void *) { CHECK(read(never[0], &(char){0}, 1) == 12345); }
static void *polls(void *) { CHECK(poll(&(struct pollfd){never[0], POLLIN, 0}, 1, 1000000) == 9); }
static void *sleeps(void *) { CHECK(nanosleep(&(struct timespec){100000, 0}, NULL) == 12345); }

static void *waits_for_events(void *) {
    CHECK(epoll_wait(no_events, &(struct epoll_event){0}, 1, -1) == 12345);
}

static void *waits_for_condition(void *) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    CHECK(pthread_cond_wait(&condition, &mutex) == 12345);
}

static void note(int) { handled++; }

static void *computes(void *) {
    for (;;) {
        double sum = 0;
        long before = handled;
        for (long i = 1; i <= 2000; i++)
            __asm__ volatile("" : : "g"(sum += i));
        CHECK(sum == 2001000);
        raise(SIGUSR1);
        CHECK(handled == before + 1);
        CHECK(!usleep(200));
    }
}

__attribute__((noinline)) static void marked_work(void) {
    cpuscope_begin("work");
    known_loop(100000);
    cpuscope_end("work");
}

int main(void) {
    void *(*bodies[])(void *) = {reads, polls, sleeps, waits_for_events, waits_for_condition};
    char line[64];
    pthread_t thread;
    CHECK(!pipe(never));
    no_events = epoll_create(1); /* Here, so that its descriptors are all open once it is ready. */
    CHECK(!getenv("AS_NOBODY") || !setuid(65534));
    signal(SIGUSR1, note);
    for (unsigned i = 0; i < sizeof bodies / sizeof *bodies; i++)
        pthread_create(&thread, NULL, bodies[i], NULL);
    setlinebuf(stdout);
    for (puts("ready"); fgets(line, sizeof line, stdin); puts("done")) {
        if (!strcmp(line, "work\n"))
            marked_work();
        else if (!strcmp(line, "compute\n"))
            pthread_create(&thread, NULL, computes, NULL);
        else if (!strcmp(line, "fork\n") && !fork())
            _exit(read(never[0], line, 1));
    }
    CHECK(!ferror(stdin));
    _exit(0);
}

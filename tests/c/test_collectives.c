// Each rank is a forked process, and the network is a mesh of socket pairs. A rank's assertions are
// plain checks, since cmocka's would carry on with the parent's tests in the child.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collective/agreement.h"
#include "collective/combine.h"
#include "collective/communicator.h"
#include "collective/routes.h"
#include "support/testing.h"

enum { MOST_RANKS = 5, PATIENT_MS = 60000, FIRST_NAME = 10 };

#define REQUIRE(condition)                                                                        \
  do {                                                                                            \
    if (!(condition)) {                                                                           \
      (void)fprintf(stderr, "line %d: %s is false (%s)\n", __LINE__, #condition, glia_message()); \
      _exit(1);                                                                                   \
    }                                                                                             \
  } while (0)

typedef struct rank {
  int index, size, sockets[MOST_RANKS];
  glia_communicator_t *communicator;
} rank_t;

static const char *exchange(void *context, const glia_span_t *out, const glia_span_t *in,
                            int64_t timeout_ms) {
  const rank_t *rank = context;
  int64_t sent[MOST_RANKS] = {0}, received[MOST_RANKS] = {0};
  for (;;) {
    struct pollfd waits[MOST_RANKS];
    bool done = true;
    for (int r = 0; r < rank->size; r++) {
      int events =
          (sent[r] < out[r].count ? POLLOUT : 0) | (received[r] < in[r].count ? POLLIN : 0);
      waits[r] =
          (struct pollfd){r != rank->index && events ? rank->sockets[r] : -1, (short)events, 0};
      done &= waits[r].fd < 0;
    }
    if (done) return NULL;
    if (poll(waits, (nfds_t)rank->size, (int)timeout_ms) <= 0) return "timed out";
    for (int r = 0; r < rank->size; r++) {
      ssize_t count = 1;
      if (waits[r].revents & POLLIN) {
        count = read(waits[r].fd, (char *)in[r].data + received[r],
                     (size_t)(in[r].count - received[r]));
        received[r] += count;
      } else if (waits[r].revents) {
        count = send(waits[r].fd, (char *)out[r].data + sent[r], (size_t)(out[r].count - sent[r]),
                     MSG_DONTWAIT | MSG_NOSIGNAL);
        sent[r] += count;
      }
      if (count <= 0) return "a peer has ended";
    }
  }
}

static void run_rank(rank_t *rank, bool shared, void (*body)(rank_t *)) {
  int names[MOST_RANKS];
  for (int r = 0; r < rank->size; r++) names[r] = FIRST_NAME + r;
  // One rank's refusal is enough.
  if (!shared && rank->index == rank->size - 1) setenv("GLIA_SHARED_MEMORY", "0", 1);
  REQUIRE(glia_communicator_create(rank->index, rank->size, names, (glia_network_t){exchange, rank},
                                   PATIENT_MS, &rank->communicator) == GLIA_OK);
  glia_host_place_t place = glia_communicator_place(rank->communicator);
  REQUIRE(place.local_rank == rank->index && place.local_size == rank->size);
  REQUIRE(place.shares_memory == shared);
  body(rank);
  glia_communicator_destroy(rank->communicator);
  _exit(0);
}

static void run_job(int size, bool shared, void (*body)(rank_t *)) {
  rank_t ranks[MOST_RANKS];
  pid_t processes[MOST_RANKS];
  for (int a = 0; a < size; a++) {
    ranks[a] = (rank_t){.index = a, .size = size};
    ranks[a].sockets[a] = -1;
    for (int b = 0; b < a; b++) {
      int pair[2];
      assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
      ranks[a].sockets[b] = pair[0];
      ranks[b].sockets[a] = pair[1];
    }
  }
  for (int own = 0; own <= size; own++) {  // the last turn is the parent's
    if (own < size && (processes[own] = fork()) != 0) continue;
    for (int i = 0; i < size * size; i++) {
      if (i / size != own && i / size != i % size) close(ranks[i / size].sockets[i % size]);
    }
    if (own < size) run_rank(&ranks[own], shared, body);
  }
  for (int r = 0; r < size; r++) {
    int status = 0;
    assert_int_equal(waitpid(processes[r], &status, 0), processes[r]);
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  }
}

static glia_call_terms_t terms_of(glia_collective_kind_t kind, glia_dtype_t dtype) {
  glia_call_terms_t terms = {
      .kind = kind, .root = -1, .dtype = dtype, .element_bytes = glia_dtype_size(dtype)};
  (void)snprintf(terms.type_name, sizeof terms.type_name, "%s", glia_dtype_name(dtype));
  return terms;
}

static glia_status_t run_call(const rank_t *rank, const glia_collective_t *call,
                              int64_t timeout_ms) {
  GLIA_TRY(glia_communicator_begin(rank->communicator, call));
  return glia_communicator_finish(rank->communicator, timeout_ms);
}

static glia_status_t all_reduce(const rank_t *rank, glia_dtype_t dtype, glia_span_t span,
                                int64_t timeout_ms) {
  glia_span_t spans[MOST_RANKS];
  for (int r = 0; r < rank->size; r++) spans[r] = span;
  glia_collective_t call = {terms_of(GLIA_COLLECTIVE_ALL_REDUCE, dtype), spans, spans};
  return run_call(rank, &call, timeout_ms);
}

// ---- Values ----

static int32_t value_of(int from, int to, int64_t i) {
  return (int32_t)(from * 1000003 + to * 7919 + i % 65521);
}

static int32_t *filled(int from, int to, int64_t count) {
  int32_t *values = malloc((size_t)(count + 1) * sizeof *values);
  REQUIRE(values);
  for (int64_t i = 0; i <= count; i++) values[i] = value_of(from, to, i);
  return values;
}

// Lengths around the edges of a piece and of a round, and longer than several rounds.
static int64_t random_length(test_rng_t *rng) {
  static const int64_t usual[] = {0, 1, 3, 2048, 4096, 32768, 65536, 200000};
  return glia_max(0, usual[test_integer(rng, 0, GLIA_COUNT(usual) - 1)] + test_integer(rng, -1, 1));
}

static void check_random_call(const rank_t *rank, glia_collective_kind_t kind, test_rng_t *rng) {
  const glia_collective_info_t *info = &glia_collectives[kind];
  int own = rank->index;
  int64_t lengths[MOST_RANKS][MOST_RANKS] = {0};
  for (int from = 0; from < rank->size; from++) {
    for (int to = 0; to < rank->size; to++) {
      lengths[from][to] = info->sends_one_span && to > 0 ? lengths[from][0]
                          : info->reduces && from > 0    ? lengths[0][to]
                                                         : random_length(rng);
    }
  }
  glia_span_t send[MOST_RANKS], receive[MOST_RANKS];
  for (int r = 0; r < rank->size; r++) {
    send[r] = info->sends_one_span && r > 0
                  ? send[0]
                  : (glia_span_t){filled(own, r, lengths[own][r]), lengths[own][r]};
    receive[r] = info->reduces && r > 0
                     ? receive[0]
                     : (glia_span_t){filled(-1, -1, lengths[r][own]), lengths[r][own]};
    if (kind == GLIA_COLLECTIVE_ALL_REDUCE) receive[r] = send[0];
  }
  REQUIRE(run_call(rank, &(glia_collective_t){terms_of(kind, GLIA_I32), send, receive},
                   PATIENT_MS) == GLIA_OK);

  int to = info->sends_one_span ? 0 : own;
  for (int r = 0; r < (info->reduces ? 1 : rank->size); r++) {
    const int32_t *got = receive[r].data;
    int64_t count = receive[r].count;
    for (int64_t i = 0; i < count; i++) {
      int32_t want = value_of(r, to, i);
      for (int from = 1; info->reduces && from < rank->size; from++) want += value_of(from, to, i);
      REQUIRE(got[i] == want);
    }
    REQUIRE(got[count] == value_of(-1, -1, count) || got[count] == value_of(own, 0, count));
  }
}

static void check_random_calls(rank_t *rank) {
  static const glia_collective_kind_t kinds[] = {
      GLIA_COLLECTIVE_ALL_GATHER, GLIA_COLLECTIVE_ALL_TO_ALL, GLIA_COLLECTIVE_ALL_REDUCE,
      GLIA_COLLECTIVE_REDUCE_SCATTER};
  test_rng_t rng = {(uint64_t)rank->size};
  for (int i = 0; i < 24; i++) check_random_call(rank, kinds[i % GLIA_COUNT(kinds)], &rng);
}

static void every_element_reaches_its_place(void **state) {
  (void)state;
  for (int size = 1; size <= MOST_RANKS; size++) {
    run_job(size, true, check_random_calls);
    if (size != 4) run_job(size, false, check_random_calls);
  }
}

static void bfloat16_is_summed_in_float32(void **state) {
  (void)state;
  // Rounded after each step, 256 + 1 + 1 would stay 256.
  uint16_t large = glia_f32_to_bf16(256), one = glia_f32_to_bf16(1), sum = 0;
  glia_call_terms_t terms = terms_of(GLIA_COLLECTIVE_ALL_REDUCE, GLIA_BF16);
  glia_combine(&terms, &sum, (const void *[]){&large, &one, &one}, (double[]){1, 1, 1}, 3, 1);
  assert_true(glia_bf16_to_f32(sum) == 258);
}

static void each_combiner_has_its_value(void **state) {
  (void)state;
  static const int64_t wanted[] = {25, 8, 504, 6, 12, 4, 15, 13};
  const void *integers[] = {&(int16_t){6}, &(int16_t){12}, &(int16_t){7}};
  glia_call_terms_t terms = terms_of(GLIA_COLLECTIVE_ALL_REDUCE, GLIA_I16);
  for (int combiner = 0; combiner < GLIA_COUNT(wanted); combiner++) {
    int16_t result = 0;
    terms.combiner = (glia_combiner_t)combiner;
    assert_ok(glia_combine_check(&terms));
    glia_combine(&terms, &result, integers, (double[]){1, 1, 1}, 3, 1);
    assert_int_equal(result, wanted[combiner]);
  }
  terms.combiner = GLIA_COMBINE_PREMUL_SUM;
  assert_int_equal(glia_combine_check(&terms), GLIA_INVALID);

  double result = 0;
  terms = terms_of(GLIA_COLLECTIVE_ALL_REDUCE, GLIA_F64);
  terms.combiner = GLIA_COMBINE_PREMUL_SUM;
  glia_combine(&terms, &result, (const void *[]){&(double){3}, &(double){5}}, (double[]){0.5, 2}, 2,
               1);
  assert_true(result == 11.5);
}

// ---- Failures ----

static void disagree_and_go_on(rank_t *rank) {
  float values[3] = {1, 1, 1};
  REQUIRE(all_reduce(rank, GLIA_F32, (glia_span_t){values, rank->index == 2 ? 3 : 2}, PATIENT_MS) ==
          GLIA_INVALID);
  REQUIRE(strstr(glia_message(),
                 "rank 10 called all_reduce(2 x float32, op=SUM), but rank 12 called all_reduce(3 "
                 "x float32, op=SUM)"));
  REQUIRE(all_reduce(rank, rank->index == 1 ? GLIA_I32 : GLIA_F32, (glia_span_t){values, 3},
                     PATIENT_MS) == GLIA_INVALID);
  REQUIRE(strstr(glia_message(), "rank 11 called all_reduce(3 x int32"));
  REQUIRE(all_reduce(rank, GLIA_F32, (glia_span_t){values, 3}, PATIENT_MS) == GLIA_OK);
  REQUIRE(values[0] == 3 && values[2] == 3);
}

static void disagreement_is_named_and_spoils_nothing(void **state) {
  (void)state;
  run_job(3, true, disagree_and_go_on);
  run_job(3, false, disagree_and_go_on);
}

static void die_in_the_middle(rank_t *rank) {
  enum { COUNT = 1 << 20 };
  glia_span_t span = {calloc(COUNT, sizeof(float)), COUNT};
  if (rank->index == 1) {
    timer_t timer;
    struct sigevent kill_self = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &kill_self, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL) == 0);
  }
  while (all_reduce(rank, GLIA_F32, span, PATIENT_MS) == GLIA_OK) continue;
  REQUIRE(strstr(glia_message(), "has ended"));
  REQUIRE(all_reduce(rank, GLIA_F32, span, PATIENT_MS) == GLIA_SYSTEM);
  REQUIRE(strstr(glia_message(), "cannot be used"));
  free(span.data);
}

static void waiter_sees_peer_die(void **state) {
  (void)state;
  run_job(2, true, die_in_the_middle);
  run_job(4, true, die_in_the_middle);
  run_job(3, false, die_in_the_middle);
}

static void come_late(rank_t *rank) {
  float value = 1;
  char byte = 0;
  if (rank->index == 1) REQUIRE(read(rank->sockets[0], &byte, 1) == 1);
  REQUIRE(all_reduce(rank, GLIA_F32, (glia_span_t){&value, 1}, rank->index ? PATIENT_MS : 30) ==
          GLIA_SYSTEM);
  REQUIRE(strstr(glia_message(), "timed out after 30 ms, waiting for rank 11"));
  if (rank->index == 0) REQUIRE(write(rank->sockets[1], &byte, 1) == 1);
}

static void timeout_names_who_is_missing_on_both_sides(void **state) {
  (void)state;
  run_job(2, true, come_late);
}

static void lack_of_memory_is_reported(void **state) {
  (void)state;
  rank_t rank = {.size = 1};
  glia_status_t status = GLIA_OUT_OF_MEMORY;
  for (int successes = 0; status != GLIA_OK; successes++) {
    assert_int_equal(status, GLIA_OUT_OF_MEMORY);
    glia_alloc_fail_after(successes);
    status = glia_communicator_create(0, 1, (int[]){0}, (glia_network_t){exchange, &rank}, 1,
                                      &rank.communicator);
  }
  glia_alloc_fail_after(-1);
  glia_communicator_destroy(rank.communicator);
}

static void every_route_of_a_kind_with_a_root_starts_or_ends_there(void **state) {
  (void)state;
  const glia_collective_kind_t kinds[] = {GLIA_COLLECTIVE_BROADCAST, GLIA_COLLECTIVE_SCATTER,
                                          GLIA_COLLECTIVE_GATHER, GLIA_COLLECTIVE_REDUCE};
  for (int k = 0; k < 4; k++) {
    glia_call_terms_t terms = {.kind = kinds[k], .root = 1};
    bool is_from_root = k < 2;
    for (int rank = 0; rank < 2; rank++) {
      glia_span_t send[] = {{NULL, 1}, {NULL, 1}}, receive[] = {{NULL, 1}, {NULL, 1}};
      glia_collective_route(&terms, rank, 2, send, receive);
      for (int r = 0; r < 2; r++) {
        assert_int_equal(send[r].count, (is_from_root ? rank : r) == 1);
        assert_int_equal(receive[r].count, (is_from_root ? r : rank) == 1);
      }
      glia_role_t role = glia_collective_role(&terms, rank);
      assert_int_equal(role.sends, send[1].count);
      assert_int_equal(role.receives, receive[1].count);
    }
  }
}

static void an_input_is_overwritten_only_by_an_output_that_crosses_it(void **state) {
  (void)state;
  float data[6];
  for (int start = 0; start <= 4; start++) {
    glia_span_t send = {data + 2, 2}, receive = {data + start, 2};
    glia_collective_t call = {{.element_bytes = sizeof *data}, &send, &receive};
    assert_int_equal(glia_collective_overwrites_input(&call, 1), start == 1 || start == 3);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_element_reaches_its_place),
      cmocka_unit_test(every_route_of_a_kind_with_a_root_starts_or_ends_there),
      cmocka_unit_test(an_input_is_overwritten_only_by_an_output_that_crosses_it),
      cmocka_unit_test(bfloat16_is_summed_in_float32),
      cmocka_unit_test(each_combiner_has_its_value),
      cmocka_unit_test(disagreement_is_named_and_spoils_nothing),
      cmocka_unit_test(waiter_sees_peer_die),
      cmocka_unit_test(timeout_names_who_is_missing_on_both_sides),
      cmocka_unit_test(lack_of_memory_is_reported),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

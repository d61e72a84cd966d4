#include "analysis/check/report.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/check/calls.h"
#include "analysis/check/conclusions.h"

enum { LARGEST_PLACES = 10 };

// ---- Reading ----

static bool is_within(int64_t value, int64_t limit) {
  return value >= 0 && value <= limit;
}

// Small enough that no sum of them overflows.
static bool is_count(int64_t value) {
  return is_within(value, (int64_t)1 << 44);
}

static bool is_text(int32_t text) {
  return is_within(text, GLIA_JOURNAL_TEXT_BYTES - 1);
}

static bool is_site(glia_site_t site) {
  return is_text(site.file) && is_text(site.library_file);
}

static bool is_place(const glia_place_t *place) {
  const glia_variety_t *v = &place->variety;
  return is_site(place->site) && is_text(place->name) && is_text(v->detail) &&
         is_count(v->occasions) && is_count(v->changes) && is_count(v->run) &&
         is_count(v->recompilations) && is_count(v->least) && is_count(v->most) &&
         is_within(v->dimension, GLIA_MAX_DIMS);
}

bool glia_journal_is_sound(const glia_journal_t *j) {
  bool sound =
      j->version == GLIA_JOURNAL_VERSION && is_within(j->instance, glia_instance_count - 1) &&
      is_within(j->finding_count, GLIA_JOURNAL_FINDINGS) &&
      is_within(j->place_count, GLIA_JOURNAL_PLACES) && !j->texts[GLIA_JOURNAL_TEXT_BYTES - 1] &&
      !j->disagreement[GLIA_FINDING_BYTES - 1] && is_site(j->overflow_site) &&
      is_site(j->collective_site) && is_count(j->dropped) && is_count(j->step_count) &&
      j->steps_per_record > 0 && is_count(j->steps_per_record) &&
      j->step_count / j->steps_per_record < GLIA_JOURNAL_STEPS;
  for (int f = 0; sound && f < j->finding_count; f++) {
    const glia_finding_t *finding = &j->findings[f];
    sound = is_within(finding->fact, glia_fact_count - 1) && is_site(finding->site) &&
            is_count(finding->count) && !finding->text[GLIA_FINDING_BYTES - 1];
  }
  for (int p = 0; sound && p < j->place_count; p++) sound = is_place(&j->places[p]);
  return sound;
}

// A copy, since a process that outlives the command may still be writing. NULL if it is no journal.
static glia_journal_t *read_journal(int folder, const char *name) {
  int file = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return NULL;
  glia_journal_t *journal = glia_alloc(sizeof *journal);
  bool whole = journal && read(file, journal, sizeof *journal) == (ssize_t)sizeof *journal;
  close(file);
  if (whole && glia_journal_is_sound(journal)) return journal;
  glia_warn("what one process found is lost, since its journal is damaged");
  glia_free(journal);
  return NULL;
}

static int by_rank(const void *a, const void *b) {
  const glia_journal_t *x = *(glia_journal_t *const *)a, *y = *(glia_journal_t *const *)b;
  return (x->rank > y->rank) - (x->rank < y->rank);
}

glia_status_t glia_report_folder(const char *path, const glia_instance_t *instance,
                                 glia_text_t *json) {
  DIR *folder = opendir(path);
  if (!folder) return glia_fail(GLIA_SYSTEM, "cannot read %s: %s", path, strerror(errno));
  GLIA_ARRAY(glia_journal_t *) journals = {0};
  glia_status_t status = GLIA_OK;
  for (const struct dirent *entry = readdir(folder); entry && status == GLIA_OK;
       entry = readdir(folder)) {
    if (!glia_words_include("journal-*", entry->d_name)) continue;
    if (!GLIA_RESERVE(journals, 1)) status = GLIA_OUT_OF_MEMORY;
    glia_journal_t *journal = status == GLIA_OK ? read_journal(dirfd(folder), entry->d_name) : NULL;
    if (journal) journals.items[journals.count++] = journal;
  }
  closedir(folder);
  if (journals.count > 1) {
    qsort((void *)journals.items, (size_t)journals.count, sizeof *journals.items, by_rank);
  }
  if (status == GLIA_OK) {
    status = glia_report_journals((const glia_journal_t *const *)journals.items,
                                  (int)journals.count, instance, json);
  }
  for (int64_t j = 0; j < journals.count; j++) glia_free(journals.items[j]);
  glia_free((void *)journals.items);
  return status;
}

// ---- Writing ----

static void print_text(glia_text_t *json, const char *key, const char *text) {
  glia_text_print(json, "\"%s\":%s", key, *text ? "\"" : "null,");
  glia_text_print_escaped(json, text);
  if (*text) glia_text_print(json, "\",");
}

static void print_line(glia_text_t *json, const char *prefix, const char *file, int32_t line) {
  glia_text_print(json, *file ? "\"%sfile\":\"" : "\"%sfile\":null,", prefix);
  glia_text_print_escaped(json, file);
  if (*file) {
    glia_text_print(json, "\",\"%sline\":%d,", prefix, line);
  } else {
    glia_text_print(json, "\"%sline\":null,", prefix);
  }
}

static void print_site(glia_text_t *json, const char *texts, glia_site_t site) {
  print_line(json, "", texts + site.file, site.line);
  print_line(json, "library_", texts + site.library_file, site.library_line);
  glia_text_print(json, "\"backward\":%s", site.backward ? "true" : "false");
}

static void print_evidence(glia_text_t *json, const glia_fact_t *fact) {
  glia_text_print(json, "\"severity\":\"%s\",\"basis\":\"%s\",\"sdk\":\"%s\",",
                  fact->is_error ? "error" : "warning", glia_basis_names[fact->basis], fact->sdk);
}

static void print_finding(glia_text_t *json, const glia_conclusion_t *conclusion) {
  const glia_finding_t *finding = &conclusion->finding;
  const glia_fact_t *fact = &glia_facts[finding->fact];
  glia_text_print(json, "{\"rule\":\"%s\",", glia_rules[fact->rule].name);
  print_evidence(json, fact);
  print_site(json, conclusion->journal ? conclusion->journal->texts : "", finding->site);
  glia_text_print(json, ",\"count\":%" PRId64 ",\"ranks\":[", finding->count);
  for (int64_t r = 0; r < conclusion->ranks.count; r++) {
    glia_text_print(json, "%s%d", r ? "," : "", conclusion->ranks.items[r]);
  }
  glia_text_print(json, "],\"message\":\"");
  glia_text_print_escaped(json, finding->text);
  glia_text_print(json, " %s\"}", fact->advice);
}

static void print_largest(glia_text_t *json, const glia_journal_t *journal) {
  const glia_place_t *places[LARGEST_PLACES];
  int count = glia_largest_places(journal, places, LARGEST_PLACES);
  for (int p = 0; p < count; p++) {
    glia_holding_t held = glia_held_at_peak(journal, places[p]);
    glia_text_print(json, "%s{\"bytes\":%" PRId64 ",\"tensors\":%" PRId64 ",", p ? "," : "",
                    held.bytes, held.tensors);
    print_text(json, "operator", glia_short_name(journal->texts + places[p]->name));
    print_site(json, journal->texts, places[p]->site);
    glia_text_print(json, "}");
  }
}

// What follows the last step has a record of its own only if it shows something new.
static void print_steps(glia_text_t *json, const glia_journal_t *journal) {
  int64_t width = journal->steps_per_record, last = journal->step_count / width, highest = 0;
  for (int64_t i = 0; i <= last; i++) {
    glia_step_record_t record = journal->steps[i];
    int64_t steps = glia_min(width, journal->step_count - i * width);
    if (steps == 0 && record.compilations == 0 && record.peak_bytes <= highest) break;
    highest = glia_max(highest, record.peak_bytes);
    glia_text_print(json,
                    "%s{\"first\":%" PRId64 ",\"steps\":%" PRId64 ",\"peak_bytes\":%" PRId64
                    ",\"compilations\":%" PRId64 "}",
                    i ? "," : "", i * width + 1, steps, record.peak_bytes, record.compilations);
  }
}

glia_status_t glia_report_journals(const glia_journal_t *const *journals, int count,
                                   const glia_instance_t *instance, glia_text_t *json) {
  const glia_journal_t *fullest = NULL;
  int64_t compilations = 0, steps = 0, dropped = 0, ranks = 1;
  for (int j = 0; j < count; j++) {
    const glia_journal_t *journal = journals[j];
    if (journal->used_device && (!fullest || journal->peak_bytes > fullest->peak_bytes)) {
      fullest = journal;
    }
    compilations = glia_max(compilations, journal->compilations);  // ranks share one cache
    steps = glia_max(steps, journal->step_count);
    ranks = glia_max(ranks, journal->world_size);
    dropped += journal->dropped;
  }
  if (fullest) instance = &glia_instances[fullest->instance];
  int64_t capacity = glia_instance_usable_bytes(instance);
  if (fullest && fullest->usable_bytes) capacity = fullest->usable_bytes;
  glia_text_print(json, "{\"target\":\"%s\",\"capacity_bytes\":", instance->name);
  glia_text_print(json, instance->chip->stack_bytes ? "%" PRId64 : "null", capacity);
  glia_text_print(json,
                  ",\"peak_bytes\":%" PRId64 ",\"compilations\":%" PRId64 ",\"steps\":%" PRId64
                  ",\"world_size\":%" PRId64 ",\"dropped\":%" PRId64 ",\"findings\":[",
                  fullest ? fullest->peak_bytes : 0, compilations, steps, ranks, dropped);
  glia_conclusions_t conclusions = {0};
  glia_conclude(journals, count, &conclusions);
  for (int64_t i = 0; i < conclusions.list.count; i++) {
    if (i) glia_text_print(json, ",");
    print_finding(json, &conclusions.list.items[i]);
  }
  glia_text_print(json, "],\"largest\":[");
  if (fullest) print_largest(json, fullest);
  glia_text_print(json, "],\"timeline\":[");
  if (fullest) print_steps(json, fullest);
  glia_text_print(json, "]}");
  glia_status_t status = conclusions.out_of_memory ? GLIA_OUT_OF_MEMORY : GLIA_OK;
  glia_conclusions_release(&conclusions);
  return status;
}

void glia_report_rules(glia_text_t *json) {
  for (int r = 0; r < GLIA_RULE_COUNT; r++) {
    glia_text_print(json, "%s{\"name\":\"%s\",\"finds\":\"%s\",\"facts\":[", r ? "," : "[",
                    glia_rules[r].name, glia_rules[r].finds);
    int printed = 0;
    for (const glia_fact_t *fact = glia_facts; fact < glia_facts + glia_fact_count; fact++) {
      if ((int)fact->rule != r) continue;
      glia_text_print(json, "%s{\"name\":\"%s\",", printed++ ? "," : "", fact->name);
      print_evidence(json, fact);
      glia_text_print(json, "\"platforms\":\"%s\"}", fact->platforms);
    }
    glia_text_print(json, "]}");
  }
  glia_text_print(json, "]");
}

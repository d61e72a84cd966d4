#include "base/linux/build_id.h"

#include <link.h>

#include "base/hash.h"
#include "base/util.h"

static const char version[] = GLIA_VERSION;

static uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) hash = glia_hash_mix(hash, bytes[i]);
  return hash;
}

static int visit(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  uint64_t hash = *(uint64_t *)context;
  bool is_ours = false;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    is_ours |= segment->p_type == PT_LOAD && (uintptr_t)version - start < segment->p_memsz;
    if (segment->p_type == PT_NOTE) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
      hash = hash_bytes(hash, (const unsigned char *)start, segment->p_memsz);
    }
  }
  if (is_ours) *(uint64_t *)context = hash;
  return is_ours;
}

uint64_t glia_build_id(void) {
  uint64_t hash = hash_bytes(0, (const unsigned char *)version, sizeof version);
  dl_iterate_phdr(visit, &hash);
  return hash;
}

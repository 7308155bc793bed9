/* What code lowered by MLIR expects of its launcher. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct kiln_unranked {
  int64_t rank;
  struct {
    char* allocated;
    char* aligned;
    int64_t offset;
    int64_t sizes_then_strides[];
  }* descriptor;
};

/* Strides count elements. */
static void kiln_copy_axes(size_t element, int64_t rank, const int64_t* sizes, const char* from,
                           const int64_t* from_strides, char* to, const int64_t* to_strides) {
  if (rank == 0) {
    memmove(to, from, element);
  } else if (rank == 1 && *from_strides == 1 && *to_strides == 1) {
    if (*sizes > 0) memmove(to, from, (size_t)*sizes * element);
  } else {
    for (int64_t i = 0; i < *sizes; ++i) {
      kiln_copy_axes(element, rank - 1, sizes + 1, from + i * *from_strides * (int64_t)element,
                     from_strides + 1, to + i * *to_strides * (int64_t)element, to_strides + 1);
    }
  }
}

/* Weak, since a kernel may bring its own. */
__attribute__((weak)) void memrefCopy(int64_t element, const struct kiln_unranked* from,
                                      const struct kiln_unranked* to) {
  const int64_t rank = from->rank;
  const int64_t* sizes = from->descriptor->sizes_then_strides;
  kiln_copy_axes((size_t)element, rank, sizes,
                 from->descriptor->aligned + from->descriptor->offset * element, sizes + rank,
                 to->descriptor->aligned + to->descriptor->offset * element,
                 to->descriptor->sizes_then_strides + rank);
}

/* The usual lowering frees nothing. The linker sends the kernel's calls here, and what a program
 * still holds when it ends is freed. A block's header links it into its thread's list. */
struct kiln_block {
  struct kiln_block* next;
  void* start;
};
static __thread struct kiln_block* kiln_blocks;

void* __real_malloc(size_t size);
void __real_free(void* start);

void* __wrap_aligned_alloc(size_t align, size_t size) {
  if (align < _Alignof(max_align_t)) align = _Alignof(max_align_t);
  size_t total;
  if (__builtin_add_overflow(size, sizeof(struct kiln_block) + align, &total)) return NULL;
  char* start = __real_malloc(total);
  if (!start) return NULL;
  char* data = start + sizeof(struct kiln_block);
  data += -(uintptr_t)data & (align - 1);
  struct kiln_block* block = (struct kiln_block*)data - 1;
  *block = (struct kiln_block){kiln_blocks, start};
  kiln_blocks = block;
  return data;
}

void* __wrap_malloc(size_t size) { return __wrap_aligned_alloc(1, size); }

/* Memory from any other function, such as calloc, is in no list. */
void __wrap_free(void* data) {
  struct kiln_block** link = &kiln_blocks;
  while (*link && *link + 1 != data) link = &(*link)->next;
  struct kiln_block* block = *link;
  if (block) *link = block->next;
  __real_free(block ? block->start : data);
}

static inline void kiln_free_leftovers(void) {
  while (kiln_blocks) __wrap_free(kiln_blocks + 1);
}

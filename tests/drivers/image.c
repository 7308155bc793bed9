/* Reads cubins, PTX and hsacos, sharing no code with the product that it judges. */
#define _GNU_SOURCE
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

enum { RESERVED_SHARED = 1024 };

static const Elf64_Ehdr* header_of(const image* image) {
  return (const Elf64_Ehdr*)image->bytes;
}

static const Elf64_Shdr* section(const image* image, const char* prefix, const char* name) {
  const Elf64_Ehdr* header = header_of(image);
  const Elf64_Shdr* sections = (const Elf64_Shdr*)(image->bytes + header->e_shoff);
  for (int i = 0; i < header->e_shnum; i++) {
    const char* found = image->bytes + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
    size_t length = strlen(prefix);
    if (!strncmp(found, prefix, length) && !strcmp(found + length, name)) return &sections[i];
  }
  return NULL;
}

static size_t elf_size(const Elf64_Ehdr* header) {
  size_t sections = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
  size_t segments = header->e_phoff + (size_t)header->e_phnum * header->e_phentsize;
  return sections > segments ? sections : segments;
}

image* image_open(const void* bytes) {
  const Elf64_Ehdr* header = bytes;
  image opened = {0};
  if (!strncmp(bytes, ELFMAG, SELFMAG)) {
    if (header->e_machine != EM_CUDA && header->e_machine != EM_AMDGPU) return NULL;
    opened.kind = header->e_machine == EM_CUDA ? CUBIN : HSACO;
    opened.size = elf_size(header);
    int shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    if (opened.kind == CUBIN) opened.arch = header->e_flags >> shift & 0xff;
    if (memmem(bytes, opened.size, ", release 13.", 13)) opened.minimum_driver = 13000;
  } else {
    const char* target = strstr(bytes, ".target");
    if (!target || sscanf(target, ".target sm_%d", &opened.arch) != 1) return NULL;
    if (strstr(bytes, ".version 9.")) opened.minimum_driver = 13000;
    opened.kind = PTX;
    opened.size = strlen(bytes) + 1;
  }
  opened.bytes = memcpy(malloc(opened.size), bytes, opened.size);
  return memcpy(malloc(sizeof opened), &opened, sizeof opened);
}

bool image_mentions(const image* image, const char* text) {
  return memmem(image->bytes, image->size, text, strlen(text));
}

static uint32_t little(const uint8_t* bytes, int count) {
  uint32_t value = 0;
  memcpy(&value, bytes, (size_t)count);
  return value;
}

static bool read_cubin(const image* image, kernel* found) {
  const Elf64_Shdr* info = section(image, ".nv.info.", found->name);
  if (!info) return false;
  const uint8_t *at = (const uint8_t*)image->bytes + info->sh_offset, *end = at + info->sh_size;
  for (; at < end; at += 4 + (at[0] == 4 ? little(at + 2, 2) : 0)) {
    if (at[1] == 0x10) memcpy(found->block, at + 4, sizeof found->block);
    if (at[1] == 0x3d) memcpy(found->cluster, at + 4, sizeof found->cluster);
    if (at[1] == 0x5b) found->blocks_are_clusters = true;
    if (at[0] != 4 || (at[1] != 0x17 && at[1] != 0x45)) continue;
    int ordinal = (int)little(at + 8, 2);
    found->param_sizes[ordinal] = at[1] == 0x17 ? little(at + 12, 4) >> 18 : little(at + 12, 2);
    if (ordinal >= found->param_count) found->param_count = ordinal + 1;
  }
  const Elf64_Shdr* shared = section(image, ".nv.shared.", found->name);
  found->static_shared = shared ? (int)shared->sh_size : 0;
  if (image->arch >= 90 && found->static_shared >= RESERVED_SHARED) {
    found->static_shared -= RESERVED_SHARED;
  }
  return true;
}

static bool read_ptx(const image* image, kernel* found) {
  const char* at = image->bytes;
  for (char name[1024] = ""; strcmp(name, found->name); at++) {
    at = strstr(at, ".entry");
    if (!at || sscanf(at, ".entry %1023[^( \t\n]", name) != 1) return false;
  }
  const char* end = strchr(at, ')');
  while ((at = strstr(at, ".param")) && at < end) {
    const char* stop = at + strcspn(at, ",)");
    unsigned bits = 0, count = 1;
    for (at++; at < stop; at++) {
      if (*at == '.' && !bits) sscanf(at, ".%*1[bfsu]%u", &bits);
      if (*at == '[') sscanf(at, "[%u", &count);
    }
    found->param_sizes[found->param_count++] = bits / 8 * count;
  }
  unsigned *block = found->block, *cluster = found->cluster;
  for (at = end; *at != '{'; at++) {
    sscanf(at, ".reqntid %u, %u, %u", block, block + 1, block + 2);
    sscanf(at, ".reqnctapercluster %u, %u, %u", cluster, cluster + 1, cluster + 2);
    if (!strncmp(at, ".blocksareclusters", 18)) found->blocks_are_clusters = true;
  }
  for (int axis = 1; axis < 3; axis++) {
    if (block[0] && !block[axis]) block[axis] = 1;
    if (cluster[0] && !cluster[axis]) cluster[axis] = 1;
  }
  return true;
}

/* One MessagePack value's head. A map's `number` counts its keys and values. */
typedef struct {
  enum { NUMBER, TEXT, CONTAINER } kind;
  uint64_t number;
  const char* text;
} token;

static token next_token(const uint8_t** cursor) {
  uint8_t first = *(*cursor)++;
  token read = {NUMBER, first, NULL};
  int width = 0;
  if (first >= 0x80 && first <= 0x9f) read = (token){CONTAINER, first & 15, NULL};
  if (first >= 0xa0 && first <= 0xbf) read = (token){TEXT, first & 31, NULL};
  if (first >= 0xcc && first <= 0xd3) width = 1 << (first & 3);
  if (first >= 0xd9 && first <= 0xdb) read.kind = TEXT, width = 1 << (first - 0xd9);
  if (first >= 0xdc && first <= 0xdf) read.kind = CONTAINER, width = 2 << (first & 1);
  if (width) read.number = 0;
  while (width--) read.number = read.number << 8 | *(*cursor)++;
  if ((first & 0xf0) == 0x80 || first == 0xde || first == 0xdf) read.number *= 2;
  if (read.kind == TEXT) read.text = (const char*)*cursor, *cursor += read.number;
  return read;
}

static void skip(const uint8_t** cursor) {
  token read = next_token(cursor);
  for (uint64_t i = 0; read.kind == CONTAINER && i < read.number; i++) skip(cursor);
}

static token peek(const uint8_t* value) {
  return next_token(&value);
}

static bool is_text(token read, const char* text) {
  return read.number == strlen(text) && !memcmp(read.text, text, read.number);
}

static const uint8_t* member(const uint8_t* map, const char* key) {
  for (uint64_t left = next_token(&map).number; left; left -= 2, skip(&map)) {
    if (is_text(next_token(&map), key)) return map;
  }
  return NULL;
}

static bool read_hsaco(const image* image, kernel* found) {
  const uint8_t* note = (const uint8_t*)image->bytes + section(image, "", ".note")->sh_offset;
  const uint8_t* entry = member(note + sizeof(Elf64_Nhdr) + sizeof "AMDGPU\0", "amdhsa.kernels");
  uint64_t left = next_token(&entry).number;
  for (; left && !is_text(peek(member(entry, ".name")), found->name); left--) skip(&entry);
  if (!left) return false;
  found->static_shared = (int)peek(member(entry, ".group_segment_fixed_size")).number;
  const uint8_t* arg = member(entry, ".args");
  for (left = arg ? next_token(&arg).number : 0; left; left--, skip(&arg)) {
    if (!strncmp(peek(member(arg, ".value_kind")).text, "hidden_", 7)) continue;
    found->param_sizes[found->param_count++] = (uint32_t)peek(member(arg, ".size")).number;
  }
  return true;
}

kernel* image_kernel(image* image, const char* name) {
  for (kernel* known = image->kernels; known; known = known->next) {
    if (!strcmp(known->name, name)) return known;
  }
  kernel found = {.next = image->kernels, .image = image, .name = (char*)name};
  if (!(image->kind == CUBIN ? read_cubin
        : image->kind == PTX ? read_ptx
                             : read_hsaco)(image, &found)) {
    return NULL;
  }
  found.name = strdup(name);
  return image->kernels = memcpy(malloc(sizeof found), &found, sizeof found);
}

void* image_variable(image* image, const char* name, size_t* size) {
  if (image->kind == PTX) return NULL;
  const Elf64_Shdr *table = section(image, "", ".symtab"), *names = section(image, "", ".strtab");
  const Elf64_Sym* symbols = (const Elf64_Sym*)(image->bytes + table->sh_offset);
  for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
    if (strcmp(image->bytes + names->sh_offset + symbols[i].st_name, name)) continue;
    *size = symbols[i].st_size;
    for (variable* known = image->variables; known; known = known->next) {
      if (!strcmp(known->name, name)) return known->memory;
    }
    variable made = {image->variables, strdup(name), calloc(*size, 1)};
    image->variables = memcpy(malloc(sizeof made), &made, sizeof made);
    return made.memory;
  }
  return NULL;
}

void image_close(image* image) {
  for (kernel *each = image->kernels, *next; each; each = next) {
    next = each->next;
    free(each->name);
    free(each);
  }
  for (variable *each = image->variables, *next; each; each = next) {
    next = each->next;
    free(each->name);
    free(each->memory);
    free(each);
  }
  free(image->bytes);
  free(image);
}

/* Usage: read_images KERNEL IMAGE LAST FILE. Writes the image's last bytes to the file. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  int64_t frame;
  uint64_t stored, unpacked, offset, size;
} kiln_image;

typedef size_t unpack_function(void*, size_t, const void*, size_t);

const void* table(int kernel);
void* unpacker(void);

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const kiln_image* image = (const kiln_image*)table(atoi(argv[1])) + atoi(argv[2]);
  const char* frame = (const char*)((uintptr_t)&image->frame + (uintptr_t)image->frame);
  if (!image->unpacked != !unpacker()) return 3;
  if (image->unpacked) {
    char* unpacked = malloc(image->unpacked);
    unpack_function* unpack = (unpack_function*)unpacker();
    if (unpack(unpacked, image->unpacked, frame, image->stored) != image->unpacked) return 4;
    frame = unpacked;
  }
  const char* bytes = frame + image->offset;
  if ((uintptr_t)bytes % 16 != 0) return 5;
  if (bytes[image->size] != 0) return 6;
  printf("%llu\n", (unsigned long long)image->unpacked);
  uint64_t last = strtoull(argv[3], NULL, 10);
  if (last > image->size) last = image->size;
  FILE* file = fopen(argv[4], "wb");
  return fwrite(bytes + image->size - last, 1, last, file) != last || fclose(file) != 0;
}

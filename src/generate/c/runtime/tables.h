/* The rows that describe a kernel. They hold positions in its tables, never addresses, so the
 * dynamic loader has nothing to fix up however many variants there are. */

#define KILN_HIDDEN __attribute__((visibility("hidden")))

enum { KILN_MAX_DEVICES = 64, KILN_GROUP_WORDS = 8 };

typedef struct {
  uint32_t first, count;
} kiln_span;

/* An expression: a formula, and where its literals start in `numbers`. Formula 0 is `number`. */
typedef struct {
  uint32_t formula, text;
  int64_t number;
} kiln_term;

/* Holds if the term is within the bounds. */
typedef struct {
  uint32_t term, text;
  int64_t least, most;
  bool telling; /* whether the term's value says more than that the condition failed */
} kiln_condition;

/* The kinds of kernel parameter, and what `index` then refers to. */
enum {
  KILN_PASS,       /* an argument, as it is */
  KILN_STRUCT,     /* an argument, which points to the value */
  KILN_FP16,       /* a float argument, to be narrowed */
  KILN_BF16,       /* likewise */
  KILN_COMPUTED,   /* a condition: its term is the value, and its bounds are the type's */
  KILN_TENSOR_MAP, /* a tensor map */
  KILN_SCRATCH,    /* two numbers: the bytes for each block, and their alignment */
  KILN_ZERO        /* nothing */
};

typedef struct {
  uint32_t kind, index;
} kiln_param;

/* A pointer argument with its layout. `dims` lists the terms of its shape, then of its strides. */
typedef struct {
  uint32_t name, pointer, element_size, rank, dims;
} kiln_array;

typedef struct {
  uint32_t array, data_type, swizzle;
  uint32_t box[5]; /* innermost axis first */
} kiln_tensor_map;

/* The traits that keep a device from loading some images of its architecture. */
enum {
  KILN_TEGRA = 1, /* it loads no cubin of a discrete GPU */
  KILN_XNACK_ON = 2,
  KILN_XNACK_OFF = 4,
  KILN_SRAMECC_ON = 8,
  KILN_SRAMECC_OFF = 16
};

/* The devices that an image runs on. An architecture is 90 for sm_90, and 0x942 for gfx942. */
typedef struct {
  int32_t backend;
  uint32_t least, most;
  int32_t minimum_driver; /* 12040 for CUDA 12.4 */
  uint32_t excluded_traits;
} kiln_target;

enum { KILN_CLUSTERED = 1, KILN_COOPERATIVE = 2, KILN_DEPENDENT = 4, KILN_BLOCKS_ARE_CLUSTERS = 8 };

typedef struct {
  uint32_t label, entry, image, target;
  kiln_span conditions; /* in `lists` */
  kiln_span params;
  uint32_t grid[3], block[3], shared; /* terms */
  uint32_t static_shared, cluster[3], attributes;
  kiln_span zeroed;  /* arrays, in `lists` */
  kiln_span symbols; /* pairs of an array and a symbol's name, in `lists` */
} kiln_variant;

/* A term that some of a group's variants have conditions on. The sorted `bounds` cut its values
 * into intervals, and each interval has a mask of the variants that it leaves in the running. */
typedef struct {
  uint32_t term, first_user, masks;
  kiln_span bounds; /* in `numbers` */
} kiln_key;

/* Variants of one target in their order of preference, as many as one mask has bits for. */
typedef struct {
  uint32_t target;
  kiln_span members; /* in `lists` */
  kiln_span keys;    /* in the order of their first users */
} kiln_group;

/* What tuning found for one bucket. */
typedef struct {
  uint32_t key;       /* in `numbers`: the tuned device, then the bucket */
  kiln_span variants; /* in `lists`, fastest first */
} kiln_pick;

typedef struct {
  uint32_t name, built_for, backends;
  kiln_span requirements; /* conditions, in `lists` */
  kiln_span variants;
  kiln_span groups;  /* best target first */
  kiln_span tune_by; /* terms, in `lists` */
  kiln_span picks;   /* sorted by key */
} kiln_function;

/* An entry of the table that bin2obj writes. */
typedef struct {
  int64_t frame;     /* where the stored bytes are, counted from this field */
  uint64_t stored;   /* how many there are */
  uint64_t unpacked; /* the frame's size once unpacked, or 0 if it is not compressed */
  uint64_t offset;   /* of the image in its frame */
  uint64_t size;     /* of the image, which a NUL follows */
} kiln_image;

typedef struct kiln_call kiln_call;
typedef struct kiln_loaded kiln_loaded;

typedef struct {
  int64_t (*evaluate)(kiln_call* call, uint32_t formula, const int64_t* k);
  const char* text;
  const int64_t* numbers;
  const uint32_t* lists;
  const uint64_t* masks;
  const kiln_term* terms;
  const kiln_condition* conditions;
  const kiln_param* params;
  const kiln_array* arrays;
  const kiln_tensor_map* tensor_maps;
  const kiln_target* targets;
  const kiln_variant* variants;
  const kiln_key* keys;
  const kiln_group* groups;
  const kiln_pick* picks;
  const kiln_function* functions;
  const kiln_image* images;
  kiln_loaded** loaded; /* one for each device */
  uint32_t variant_count, image_count;
  bool uses_sm_count;
} kiln_kernel;

/* A function, by its position in its kernel. */
typedef struct {
  const kiln_kernel* kernel;
  uint32_t function;
} kiln_export;

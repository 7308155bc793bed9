/* ---- Reading cases.txt and its data files ---- */

#define REGENERATE "write the cases again with `kiln test` or gen-harness"

static const element_type element_types[] = {
    {"bool", 1, UNSIGNED, 0, 0},  {"u8", 1, UNSIGNED, 0, 0},   {"u16", 2, UNSIGNED, 0, 0},
    {"u32", 4, UNSIGNED, 0, 0},   {"u64", 8, UNSIGNED, 0, 0},  {"i8", 1, SIGNED, 0, 0},
    {"i16", 2, SIGNED, 0, 0},     {"i32", 4, SIGNED, 0, 0},    {"i64", 8, SIGNED, 0, 0},
    {"fp8e5", 1, FLOAT, 2, 0.25}, {"fp16", 2, FLOAT, 10, 4e-3}, {"fp8e4nv", 1, FLOAT, 3, 0.125},
    {"bf16", 2, FLOAT, 7, 2e-2},  {"fp32", 4, FLOAT, 0, 1e-4}, {"fp64", 8, FLOAT, 0, 1e-10}};

/* Indexed by check_kind. */
static const char* const check_names[] = {"unchanged", "empty",    "anything", "agreed",
                                          "written",   "expected", "filled"};

typedef struct {
  char* text; /* the parser terminates each token in place, and the cases point into it */
  const char* directory;
  int line, next_line;
  int format;
} parser;

static void require_syntax(const parser* input, bool condition, const char* expected) {
  if (condition) return;
  fail("%s/cases.txt:%d: the file is corrupt: expected %s; " REGENERATE, input->directory,
       input->line, expected);
}

static void skip_blanks_and_comments(parser* input) {
  for (; *input->text && strchr(" \r\n#", *input->text); input->text++) {
    if (*input->text == '#') input->text += strcspn(input->text, "\n") - 1;
    input->next_line += *input->text == '\n';
  }
  input->line = input->next_line;
}

static char* parse_token(parser* input, const char* delimiters) {
  skip_blanks_and_comments(input);
  char *start = input->text, *end = start + strcspn(start, delimiters);
  require_syntax(input, *end, "more text");
  input->next_line += *end == '\n';
  *end = '\0';
  input->text = end + 1;
  return start;
}

static char* parse_word(parser* input) { return parse_token(input, " \r\n"); }

static long long parse_integer(parser* input, long long minimum, long long maximum) {
  char* end;
  long long value = strtoll(parse_word(input), &end, 10);
  require_syntax(input, !*end && minimum <= value && value <= maximum, "an integer in range");
  return value;
}

static uint64_t parse_bytes(parser* input) {
  const char* digits = parse_word(input);
  size_t length = strspn(digits, "0123456789abcdef");
  require_syntax(input, !digits[length] && length % 2 == 0 && length <= 16, "1 to 8 hex bytes");
  return __builtin_bswap64(strtoull(digits, NULL, 16)) >> (64 - 4 * length);
}

static double parse_bound(parser* input) {
  char *word = parse_word(input), *end;
  if (is_equal(word, "-")) return -1;
  double bound = strtod(word, &end);
  require_syntax(input, !*end && isfinite(bound) && bound >= 0, "a finite tolerance");
  return bound;
}

static void parse_layout(parser* input, argument* arg) {
  arg->rank = (int)parse_integer(input, 0, SHRT_MAX);
  arg->axes = allocate_zeroed((size_t)arg->rank * sizeof *arg->axes);
  for (struct axis* axis = arg->axes; axis < arg->axes + arg->rank; axis++) {
    axis->extent = (size_t)parse_integer(input, 0, LLONG_MAX);
    axis->stride = parse_integer(input, -LLONG_MAX, LLONG_MAX);
  }
  for (int axis = 0; axis < arg->rank; axis++) {
    if (arg->axes[axis].extent == 0) return;
  }
  arg->count = arg->span = arg->run_length = 1;
  for (int axis = arg->rank - 1; axis >= 0; axis--) {
    size_t extent = arg->axes[axis].extent, step = (size_t)llabs(arg->axes[axis].stride);
    bool is_contiguous = extent == 1 || arg->axes[axis].stride == (long long)arg->count;
    double size = (double)extent * (double)arg->count + (double)(extent - 1) * (double)step;
    require_syntax(input, size < 0x1p40, "a smaller array");
    if (is_contiguous && arg->run_length == arg->count) arg->run_length *= extent;
    if (arg->axes[axis].stride < 0) arg->origin += (extent - 1) * step;
    arg->count *= extent;
    arg->span += (extent - 1) * step;
  }
}

static void parse_buffer(parser* input, argument* arg) {
  const char* word = parse_word(input);
  for (size_t index = 0; index < sizeof element_types / sizeof *element_types; index++) {
    if (is_equal(word, element_types[index].name)) arg->type = &element_types[index];
  }
  require_syntax(input, arg->type, "an element type");
  parse_layout(input, arg);
  arg->guard = parse_bytes(input);
  arg->initial_digest = parse_word(input);
  word = parse_word(input);
  while (arg->check < FILLED && !is_equal(word, check_names[arg->check])) arg->check++;
  require_syntax(input, is_equal(word, check_names[arg->check]), "a check");
  if (arg->check >= EXPECTED) arg->expected_digest = parse_word(input);
  if (arg->check == FILLED && !is_equal(word = parse_word(input), "-")) arg->mask_digest = word;
  if (arg->check >= AGREED) {
    arg->bounds.rtol = parse_bound(input);
    arg->bounds.atol = parse_bound(input);
  }
  /* Format 1 has no `filled`: load_buffer recognizes its float outputs by their initial data. */
  arg->is_poisoned = arg->check == WRITTEN || arg->check == FILLED ||
                     (input->format == 1 && arg->check == EXPECTED && arg->type->kind == FLOAT);
}

static test_case parse_case(parser* input) {
  test_case test = {.directory = input->directory};
  require_syntax(input, is_equal(parse_word(input), "case"), "`case`");
  test.function = (uint32_t)parse_integer(input, 0, MAX_COUNT);
  test.argument_count = (int)parse_integer(input, 0, SHRT_MAX);
  test.name = parse_token(input, "\r\n");
  test.arguments = allocate_zeroed((size_t)test.argument_count * sizeof *test.arguments);
  test.pointers = allocate_zeroed((size_t)test.argument_count * sizeof *test.pointers);
  for (int index = 0; index < test.argument_count; index++) {
    argument* arg = &test.arguments[index];
    const char* kind = parse_word(input);
    arg->name = parse_word(input);
    arg->is_on_host = is_equal(kind, "host");
    test.pointers[index] = &arg->value;
    if (arg->is_on_host || is_equal(kind, "device")) {
      parse_buffer(input, arg);
    } else {
      require_syntax(input, is_equal(kind, "value"), "`value`, `host` or `device`");
      arg->value = parse_bytes(input);
    }
  }
  return test;
}

static void* read_file(const char* directory, const char* name, size_t* size) {
  char path[8192];
  snprintf(path, sizeof path, "%s/%s", directory, name);
  FILE* file = fopen(path, "rb");
  long end = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void* content = end < 0 ? NULL : allocate_zeroed(*size = (size_t)end);
  if (!content || fseek(file, 0, SEEK_SET) != 0 || fread(content, 1, *size, file) != *size) {
    fail("cannot read %s: %s; " REGENERATE, path, strerror(errno));
  }
  fclose(file);
  return content;
}

/* `size` is the required size in bytes; if it is 0, it receives the size of the file. */
static unsigned char* read_data(const test_case* test, const char* digest, size_t* size) {
  char name[80], actual_digest[65];
  unsigned char hash[32];
  size_t actual_size;
  snprintf(name, sizeof name, "data/%.64s.bin", digest);
  unsigned char* data = read_file(test->directory, name, &actual_size);
  compute_sha256(data, actual_size, hash);
  for (int index = 0; index < 32; index++) sprintf(actual_digest + 2 * index, "%02x", hash[index]);
  if (!is_equal(actual_digest, digest) || !actual_size || (*size && *size != actual_size)) {
    fail("%s/%s does not match its hash or its array's size; " REGENERATE, test->directory, name);
  }
  *size = actual_size;
  return data;
}

typedef struct {
  const char* library_digest;
  const char* tests_digest; /* null accepts any tests */
  size_t function_count;
  const int* argument_counts;
} library_description;

/* The cases are never freed. */
static test_case* read_cases(const char* directory, const library_description* expected,
                             size_t* count) {
  size_t size;
  parser input = {read_file(directory, "cases.txt", &size), directory, 1, 1, 0};
  require_syntax(&input, is_equal(parse_word(&input), "cases"), "`cases`");
  input.format = (int)parse_integer(&input, 1, MAX_COUNT);
  if (input.format > 2) fail("%s/cases.txt has a newer format; upgrade kernelkiln", directory);
  if (!is_equal(parse_word(&input), expected->library_digest)) {
    fail("%s/cases.txt is for another build of the library; " REGENERATE, directory);
  }
  const char* tests_digest = parse_word(&input);
  if (expected->tests_digest && !is_equal(tests_digest, expected->tests_digest)) {
    fail("the tests have changed; " REGENERATE);
  }
  *count = (size_t)parse_integer(&input, 0, (long long)size);
  test_case* cases = allocate_zeroed(*count * sizeof *cases);
  bool* has_output = allocate_zeroed(expected->function_count);
  for (test_case* test = cases; test < cases + *count; test++) {
    *test = parse_case(&input);
    bool is_valid = test->function < expected->function_count &&
                    test->argument_count == expected->argument_counts[test->function];
    require_syntax(&input, is_valid, "the arguments of one of the library's functions");
    FOR_EACH_BUFFER(arg, test) has_output[test->function] |= arg->check > EMPTY;
  }
  for (test_case* test = cases; test < cases + *count; test++) {
    FOR_EACH_BUFFER(arg, test) {
      test->has_only_empty_outputs |= arg->check == EMPTY && !has_output[test->function];
    }
  }
  free(has_output);
  skip_blanks_and_comments(&input);
  require_syntax(&input, !*input.text, "the end of the file");
  return cases;
}

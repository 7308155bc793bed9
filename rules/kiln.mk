# Builds kernel libraries under GNU Make 4.2 or later. docs/make.md is the manual.
#
#   include rules/kiln.mk
#   $(call kiln_library,NAME,MANIFEST,OUT)
#   $(call kiln_ascend_library,NAME,HOST_SOURCES,DEVICE_SOURCE,OUT)

ifndef _kiln_included
_kiln_included := yes

# The folder of the binaries, where they are not on PATH.
KILN_BIN ?=
# The toolchain file. Without one, the compilers are detected.
KILN_TOOLCHAIN ?=
# For the generated C, before the usual CPPFLAGS and CFLAGS.
KILN_CFLAGS ?= -O2 -fPIC -ffunction-sections -fdata-sections

_kiln_space := $(subst ,, )
_kiln_quote = '$(subst ','\'',$1)'
_kiln_tool = $(if $(KILN_BIN),$(call _kiln_quote,$(KILN_BIN)/$1),$1)
_kiln_toolchain = $(if $(KILN_TOOLCHAIN),--toolchain $(call _kiln_quote,$(KILN_TOOLCHAIN)))
_kiln_cache = --cache $(call _kiln_quote,$(or $(KILN_CACHE),$1/cache))
_kiln_version = $(subst $(_kiln_space),\ ,$(shell command -v $(call _kiln_tool,compile-kernel)))

# `+` hands a command the jobserver, but also runs it under -n, -q and -t.
_kiln_share_jobs = $(if $(strip $(foreach flag,n q t,$(findstring $(flag),$(firstword -$(MAKEFLAGS))))),,+)
# With -j1 there is no jobserver to ask.
_kiln_serial = $(if $(filter -j1,$(MAKEFLAGS)),--jobs 1)

_kiln_equal = $(and $(findstring $1,$2),$(findstring $2,$1))
_kiln_stale = $(or $(filter-out $(wildcard $2),$2),$(if $(call _kiln_equal,$(file <$1.command),$($1.command)),,yes))

.PHONY: .kiln-force

# $(call _kiln_step,STEP,OUTPUTS,INPUTS) runs the variable STEP.command when an input or the
# command has changed, or an output is gone. The tools leave an unchanged output untouched, so that
# what follows from it is not rebuilt; the file STEP.done stands for the run itself.
define _kiln_step
$1.command := $$($1.command)
$1.done: $3 $$(_kiln_binary) $$(if $$(call _kiln_stale,$1,$2),.kiln-force)
	@mkdir -p $(sort $(dir $1 $2)) && rm -f $1.command
	$$(if $4,$$(_kiln_share_jobs))$$($1.command) $$(if $4,$$(_kiln_serial))
	@printf %s $$(call _kiln_quote,$$($1.command)) >$1.command && touch $$@
$2: $1.done ; +
-include $1.d
endef

# Defines rules without making the first of them the default goal.
_kiln_define = $(eval _kiln_goal := $(.DEFAULT_GOAL))$(eval _kiln_binary := $$(_kiln_version))$(eval $1)$(eval .DEFAULT_GOAL := $(_kiln_goal))

kiln_library = $(call _kiln_define,$(call _kiln_library,$(strip $1),$(strip $2),$(strip $3),$(strip $3)/work))

# NAME, MANIFEST, OUT, the work folder
define _kiln_library
$1_HEADER := $3/include/$1.h
$1_ARCHIVE := $3/lib/lib$1.a
$1_SHARED := $3/lib/lib$1.so
$1_CFLAGS := -I$3/include
_kiln_$1_system := -ldl -lpthread $(if $($1_COMPRESS),-lzstd)
$1_LIBS := $$($1_ARCHIVE) $$(_kiln_$1_system)

$4/compile.command = $$(call _kiln_tool,compile-kernel) $2 --out $(if $($1_PRUNE),$4/unpruned,$3/bundle) \
  --name $1 $$(addprefix --target ,$$($1_TARGETS)) $$($1_FLAGS) $$(_kiln_toolchain) $$(call _kiln_cache,$4) \
  --depfile $4/compile.d --depfile-missing wildcard --sums $4/compile.done
$(call _kiln_step,$4/compile,$(if $($1_PRUNE),$4/unpruned,$3/bundle)/index.json,$2,parallel)

ifneq ($($1_PRUNE),)
$4/prune.command = $$(call _kiln_tool,kiln) merge $4/unpruned --out $3/bundle --tuning $($1_TUNING) --prune
$(call _kiln_step,$4/prune,$3/bundle/index.json,$4/unpruned/index.json $(or $($1_TUNING),$(if $($1_PRUNE),$(error $1_PRUNE needs $1_TUNING))))
endif

$4/generate.command = $$(call _kiln_tool,gen-header) $3/bundle --out $3/include $(addprefix --tuning ,$($1_TUNING))
$(call _kiln_step,$4/generate,$3/include/$1.h $3/include/$1.c,$3/bundle/index.json $($1_TUNING))

$4/embed.command = $$(call _kiln_tool,bin2obj) $3/bundle --out $4/images.o $(if $($1_COMPRESS),--compress) $$(addprefix --arch ,$$(KILN_ARCH))
$(call _kiln_step,$4/embed,$4/images.o,$3/bundle/index.json,parallel)

$4/launchers.command = $$(CC) $$(KILN_CFLAGS) $$(CPPFLAGS) $$(CFLAGS) -c $3/include/$1.c -o $4/$1.c.o
$(call _kiln_step,$4/launchers,$4/$1.c.o,$3/include/$1.c $3/include/$1.h)

$4/archive.command = $$(call _kiln_tool,archive) $4/$1.c.o $4/images.o --out $3/lib/lib$1.a
$(call _kiln_step,$4/archive,$3/lib/lib$1.a,$4/$1.c.o $4/images.o)

$4/link.command = $$(CC) -shared $$(LDFLAGS) -Wl,-soname,lib$1.so $4/$1.c.o $4/images.o $$(_kiln_$1_system) -o $3/lib/lib$1.so
$(call _kiln_step,$4/link,$3/lib/lib$1.so,$4/$1.c.o $4/images.o)

$(foreach framework,$($1_OPS),$(call _kiln_op,$1,$(framework),$3,$4))

.PHONY: test-$1
test-$1: $3/lib/lib$1.so
	$$(_kiln_share_jobs)$$(call _kiln_tool,gen-harness) $3/bundle --sources $(dir $2) --out $3/tests $$(_kiln_toolchain) $$(call _kiln_cache,$4) $$(_kiln_serial)
	$$(call _kiln_tool,smoke-run) $3 --no-device fail $$($1_TEST_FLAGS)
endef

# NAME, FRAMEWORK, OUT, the work folder. The empty line parts one operator's rules from the next's.
define _kiln_op

$1_OP_$2 := $3/ops/$2/$1_$2/$(if $(filter python,$2),__init__.abi3.so,_native.so)
$4/$2.command = $$(call _kiln_tool,gen-op) $3/bundle --framework $2 --library $3/lib/lib$1.a --header $3/include/$1.h \
  $(if $($1_COMPRESS),--compressed) --out $3/ops/$2 $$(_kiln_toolchain) $$(call _kiln_cache,$4)
$(call _kiln_step,$4/$2,$3/ops/$2/$1_$2/$(if $(filter python,$2),__init__.abi3.so,_native.so),$3/bundle/index.json $3/lib/lib$1.a $3/include/$1.h)

endef

kiln_ascend_library = $(call _kiln_define,$(call _kiln_ascend_library,$(strip $1),$2,$3,$(strip $4),$(strip $4)/work))

# NAME, HOST_SOURCES, DEVICE_SOURCE, OUT, the work folder
define _kiln_ascend_library
$1_SHARED := $4/$1.so
$5/ascend.command = $$(call _kiln_tool,ascend-link) $(addprefix --host ,$2) $(addprefix --device ,$3) --out $4/$1.so \
  $$($1_FLAGS) $$(_kiln_toolchain) $$(call _kiln_cache,$5) --depfile $5/ascend.d --sums $5/ascend.done
$(call _kiln_step,$5/ascend,$4/$1.so,$2 $3,parallel)
endef

endif

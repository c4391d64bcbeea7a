# `make help` lists the targets. Sources are found by folder, so a new file needs no line here.

# SANITIZE=1, SANITIZE=thread and COVERAGE=1 each build in a folder of their own.
VARIANT := $(if $(SANITIZE),$(if $(filter thread,$(SANITIZE)),thread,sanitize),$(if $(COVERAGE),coverage))
BUILD ?= build$(VARIANT:%=/%)
PLAIN_BUILD := $(BUILD:%/$(VARIANT)=%)
CFLAGS ?= -O2 -g

LIBRARY_PACKAGES := liburing numa jansson libpcre2-8 libutf8proc libxxhash libcrypto
PACKAGES := $(LIBRARY_PACKAGES) zlib libcurl libmicrohttpd libedit
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
INSTRUMENTS_sanitize := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
INSTRUMENTS_thread := -fsanitize=thread
INSTRUMENTS_coverage := --coverage -fprofile-update=atomic
SANITIZERS := $(INSTRUMENTS_$(VARIANT))
# One set of objects serves the program and the shared library.
POSITION := -fPIC -fno-semantic-interposition
# Equal bits need every rounding where the source puts it: hence -ffp-contract=off.
LANGUAGE := -std=c17 -D_GNU_SOURCE -ffp-contract=off -fno-math-errno -pthread -I. \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LIBRARIES = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) $(CUDA_LIBRARIES) -pthread -lm

# Only files named for an instruction set are compiled for it, and they run only where the processor has it.
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avxvnni := $(FLAGS_avx2) -mavxvnni
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
FLAGS_neon := -march=armv8.2-a+dotprod
isa_flags = $(if $(filter kernels/x86/% kernels/arm/%,$1),$(FLAGS_$(lastword $(subst _, ,$(basename $1)))))
flags_of = $(LANGUAGE) $(WARNINGS) $(call isa_flags,$1) $(FLAGS_$1)

find = $(sort $(shell find $1 -name '$2' 2>/dev/null))
objects_of = $(patsubst %,$(BUILD)/objects/%.o,$1)

MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
FOREIGN_KERNELS := $(if $(filter x86_64,$(MACHINE)),,kernels/x86/%) $(if $(filter aarch64,$(MACHINE)),,kernels/arm/%)
LIBRARY_SOURCES := $(filter-out $(FOREIGN_KERNELS),$(call find,io policy cache kernels engine,*.c))
TOOL_SOURCES := $(filter-out tools/main.c tools/mpi/%,$(call find,tools,*.c))

VERSION := 0.1.0
# `git archive` fills in .commit. An archive may be unpacked within some other repository.
COMMIT = $(shell test -e .git && git describe --always --dirty 2>/dev/null || grep -sv Format .commit || echo unknown)
FLAGS_engine/version.c = -DSLUICE_VERSION='"$(VERSION) ($(COMMIT))"'

.PHONY: all help clean libraries FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/sluice ## Build build/sluice, the libraries and the manual page; installs nothing

include $(sort $(wildcard mk/*.mk))

libraries:
	@scripts/packages check build

define compile
@mkdir -p $(@D)
@echo "  CC    $<"
@$(CC) $(call flags_of,$<) $(POSITION) $(CFLAGS) $(SANITIZERS) -MMD -MP -c $< -o $@
endef

$(BUILD)/objects/%.c.o: %.c Makefile | libraries
	$(compile)

$(call objects_of,engine/version.c): $(BUILD)/commit
$(BUILD)/commit: FORCE
	@mkdir -p $(@D)
	@echo $(COMMIT) | cmp -s - $@ || echo $(COMMIT) >$@

$(BUILD)/libsluice.a: $(call objects_of,$(LIBRARY_SOURCES))
$(BUILD)/libtools.a: $(call objects_of,$(TOOL_SOURCES))
$(BUILD)/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

define link
@mkdir -p $(@D)
@echo "  LINK  $@"
@$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $1 $(LIBRARIES) -o $@
endef

$(BUILD)/sluice: $(call objects_of,tools/main.c) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(link)

clean: ## Remove everything that was built
	rm -rf $(BUILD) compile_commands.json

help: ## List the targets
	@grep -hE '^[a-z_.-]+:.*## ' Makefile mk/*.mk | sed -E 's/:.*## /\t/' | sort | expand -t 24

-include $(call find,$(BUILD)/objects,*.d)

# The matrix products: their flags, their emulated build for the tests, and their benchmark.

PRODUCT_SOURCES := $(filter $(LIBRARY_SOURCES),$(wildcard kernels/*/products_*.c))

# Line numbers only: following every variable through the unrolled loops slows the compiler.
$(call objects_of,$(PRODUCT_SOURCES)): CFLAGS := $(patsubst -g,-g1,$(CFLAGS))

# Instrumented builds take the plain products. Whole models would spend most of their time in watched ones, to little
# purpose: weights lie in an arena, within which ASan knows no bounds.
ifneq ($(PLAIN_BUILD),$(BUILD))
$(call objects_of,$(PRODUCT_SOURCES)): $(BUILD)/%: FORCE
	@$(MAKE) --silent SANITIZE= COVERAGE= BUILD=$(PLAIN_BUILD) $(PLAIN_BUILD)/$*
	@mkdir -p $(@D) && cp -p $(PLAIN_BUILD)/$* $@
endif

# The kernels' own tests, whose buffers have exact sizes, get watched ones. The check for overflow takes vectors apart,
# lane by lane; the emulated build below has it, on the same source.
ifeq ($(VARIANT),sanitize)
$(BUILD)/tests/kernels: $(PRODUCT_SOURCES:%=$(BUILD)/objects/watched/%.o)
$(BUILD)/objects/watched/%.c.o: SANITIZERS += -fno-sanitize=signed-integer-overflow
$(BUILD)/objects/watched/%.c.o: %.c Makefile
	$(compile)
endif

# Or gcc puts off the additions, and spills the products.
KEEP_ORDER := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,-fno-tree-ter -fno-tree-reassoc)
$(call objects_of,kernels/x86/products_avx2.c): override CFLAGS += $(KEEP_ORDER)

# Vectors wider than the processor's are passed in memory, which is of no concern within one file.
FLAGS_tests/kernels/emulated_products.c = -Wno-psabi
# At -O2 with both sanitizers, and with neither alone, gcc 12's build of the emulated MXFP4 stream gives wrong sums.
$(call objects_of,tests/kernels/emulated_products.c): override CFLAGS += $(if $(SANITIZE),-O1)

$(BUILD)/tests/kernels: $(if $(filter x86_64,$(MACHINE)),$(call objects_of,tests/kernels/emulated_products.c))

.PHONY: bench-kernels

$(BUILD)/bench-kernels: $(call objects_of,bench/kernels.c bench/peaks.c) $(BUILD)/libsluice.a
	$(link)

bench-kernels: $(BUILD)/bench-kernels ## Time the matrix products on one core; ONLY='Q4_K avx2' narrows them
	@$< $(ONLY)

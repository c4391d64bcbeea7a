# The matrix products: their flags, their emulated build for the tests, and their benchmark.

# Line numbers only: following every variable through the unrolled loops slows the compiler.
$(call objects_of,$(wildcard kernels/*/products_*.c)): CFLAGS := $(patsubst -g,-g1,$(CFLAGS))

# The check for overflow takes vectors apart, lane by lane; the emulated build below has it, on the same source. Counting
# lines, or watching every load for races, would slow these loops far more.
$(call objects_of,$(wildcard kernels/*/products_*.c)): \
	SANITIZERS := $(if $(filter sanitize,$(VARIANT)),$(SANITIZERS) -fno-sanitize=signed-integer-overflow)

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

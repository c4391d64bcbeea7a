# The matrix products: their flags, their emulated build for the tests, and their benchmark.

# Line numbers only: following every variable through the unrolled loops slows the compiler.
$(call objects_of,$(wildcard kernels/*/products_*.c)): CFLAGS := $(patsubst -g,-g1,$(CFLAGS))

# Vectors wider than the processor's are passed in memory, which is of no concern within one file.
FLAGS_tests/kernels/emulated_products.c = -Wno-psabi

$(BUILD)/tests/kernels: $(if $(filter x86_64,$(MACHINE)),$(call objects_of,tests/kernels/emulated_products.c))

.PHONY: bench-kernels

$(BUILD)/bench-kernels: $(call objects_of,bench/kernels.c bench/peaks.c) $(BUILD)/libsluice.a
	$(link)

bench-kernels: $(BUILD)/bench-kernels ## Time the matrix products on one core; ONLY='Q4_K avx2' narrows them
	@$< $(ONLY)

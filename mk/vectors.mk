# The AVX-512 vector kernels, emulated for the tests. How its wide vectors are passed matters to no other file.
FLAGS_tests/kernels/emulated_vectors.c = -Wno-psabi

$(BUILD)/tests/kernels: $(if $(filter x86_64,$(MACHINE)),$(call objects_of,tests/kernels/emulated_vectors.c))

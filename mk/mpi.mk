# sluice-mpi is built wherever Open MPI is found. Nothing else needs MPI, or is linked with it.
#
#   make MPI=off   leaves it out

MPI_SOURCES := $(wildcard tools/mpi/*.c)
MPI_PROGRAM := $(if $(filter off,$(MPI)),,$(shell pkg-config --exists ompi-c && echo $(BUILD)/sluice-mpi))
FLAGS_tools/mpi/link.c = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi-c))

all: $(MPI_PROGRAM)
$(BUILD)/tests/tools-mpi: | $(MPI_PROGRAM)
$(BUILD)/tests/engine-cluster: private LDFLAGS += -Wl,--wrap=drives_open

.PHONY: mpi test-namespaces bench-cluster

mpi: ## Install Open MPI if it is missing, and build build/sluice-mpi, for several machines
	@scripts/packages install build cluster
	@$(MAKE) --no-print-directory -j$(JOBS) $(BUILD)/sluice $(BUILD)/sluice-mpi

$(BUILD)/sluice-mpi: $(call objects_of,$(MPI_SOURCES)) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(call link,$(shell pkg-config --libs ompi-c))

test-namespaces: mpi ## As root: run three ranks in network namespaces, over TCP
	@tests/tools/mpi/namespaces $(BUILD)

bench-cluster: mpi ## Measure two and three ranks against one, on capped drives; BENCH_FLAGS='--trace FILE'
	@$(call measure,cluster)

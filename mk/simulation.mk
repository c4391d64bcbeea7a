# The long run of tests/simulation; `make test` has a short one. docs/reliability.md has the figures.

SEEDS ?= 100000
FIRST ?= 0

.PHONY: simulate

simulate: $(BUILD)/tests/simulation ## Run the engine over failing drives for SEEDS seeds, from FIRST on
	@SIMULATION_SEEDS=$(SEEDS) SIMULATION_FIRST=$(FIRST) ASAN_OPTIONS=abort_on_error=1 $<

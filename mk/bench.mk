# The figures of docs/benchmarks.md. BENCH_FLAGS passes on peers and settings: see `bench/targets.py --help`.

BENCH_FOLDER ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/bench
measure = python3 -u bench/targets.py $1 --sluice $(BUILD)/sluice --folder '$(BENCH_FOLDER)' $(BENCH_FLAGS)

.PHONY: bench bench-streaming bench-types bench-families bench-giants bench-pager bench-speculation bench-serving

bench: $(BUILD)/sluice ## Measure speed against the bounds and any peers; writes 6 GB in BENCH_FOLDER for the while
	@$(call measure,standard)

bench-streaming: $(BUILD)/sluice ## The same on a model of 1.7 times this machine's RAM
	@$(call measure,streaming)

bench-types: $(BUILD)/sluice ## The same all in RAM, for four types of experts, with long prompts and contexts
	@$(call measure,types)

bench-families: $(BUILD)/sluice ## The same for each family, all in RAM and at a 10% cache
	@$(call measure,families)

bench-giants: $(BUILD)/sluice ## Measure the four largest families at a 2% cache, and their start; writes up to 33 GB
	@$(call measure,giants)

bench-pager: $(BUILD)/sluice ## Measure the pager on real routing; BENCH_FLAGS='--trace FILE' names it
	@$(call measure,pager)

bench-speculation: $(BUILD)/sluice ## Measure drafts against none; BENCH_FLAGS='--model MODEL --trace FILE'
	@$(call measure,speculation --rounds 2)

bench-serving: $(BUILD)/sluice ## Measure a server: concurrent requests, a saved prefix, and /health meanwhile
	@python3 -u bench/serving.py --sluice $(BUILD)/sluice --folder '$(BENCH_FOLDER)' $(BENCH_FLAGS)

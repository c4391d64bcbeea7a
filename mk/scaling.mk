# How the cost of text grows with its size. BENCH_FLAGS passes on settings: see `bench/scaling.py --help`.

$(BUILD)/bench/scaling: $(call objects_of,bench/scaling.c) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(link)

.PHONY: bench-scaling

bench-scaling: $(BUILD)/sluice $(BUILD)/bench/scaling ## Measure what ten times the prompt, tools, messages or reply costs
	@python3 -u bench/scaling.py --sluice $(BUILD)/sluice --program $(BUILD)/bench/scaling $(BENCH_FLAGS)

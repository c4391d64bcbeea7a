# libFuzzer on the parsers. tests/fuzz/run says what a fuzzer consists of; docs/reliability.md has the figures.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_BUILD := $(BUILD)/fuzz
FUZZERS := $(patsubst tests/fuzz/%_fuzz.c,$(FUZZ_BUILD)/%,$(wildcard tests/fuzz/$(or $(ONLY),*)_fuzz.c))
SLOW_FUZZERS := %/gguf %/safetensors %/tokenizer

# Only what reads strangers' bytes is instrumented. The rest comes from the plain libraries.
FUZZED_SOURCES := $(sort $(PARSER_SOURCES) $(filter-out %_fuzz.c,$(wildcard tests/fuzz/*.c)) io/text_file.c \
	$(call find,engine/models engine/text,*.c) $(addprefix engine/,advice.c budget.c weights.c) \
	$(addprefix policy/,belady.c forecast.c layer_lru.c lru.c pinning.c ranking.c replay.c reuse.c) \
	engine/requests/brief.c engine/requests/constraint.c tools/serve/tokens.c)
FUZZED_OBJECTS := $(FUZZED_SOURCES:%=$(FUZZ_BUILD)/objects/%.o)
FUZZ_FLAGS := -O1 -gline-tables-only $(INSTRUMENTS_sanitize)
$(FUZZ_BUILD)/objects/engine/format/pool.c.o: FUZZ_FLAGS += -DPOOL_BLOCK_BYTES=0

$(FUZZ_BUILD)/objects/%.c.o: %.c Makefile
	@mkdir -p $(@D)
	@echo "  CC    $< (fuzzed)"
	@$(FUZZ_CC) $(call flags_of,$<) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZERS): $(FUZZ_BUILD)/%: $(FUZZ_BUILD)/objects/tests/fuzz/%_fuzz.c.o $(FUZZED_OBJECTS) \
		$(BUILD)/libtools.a $(BUILD)/libsluice.a
	@echo "  LINK  $@"
	@$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

.PHONY: fuzzers fuzz test-fuzz

fuzzers:
	@scripts/packages install build fuzz
	@$(MAKE) --no-print-directory -j$(JOBS) $(BUILD)/sluice $(FUZZERS)

fuzz: fuzzers ## Fuzz each parser for FUZZ_SECONDS of processor time; ONLY=gguf picks one
	@tests/fuzz/run $(BUILD)/sluice $(FUZZ_SECONDS)s $(FUZZERS)

test-fuzz: fuzzers ## Fuzz each parser briefly, from a fixed seed
	@tests/fuzz/run $(BUILD)/sluice 600 $(filter $(SLOW_FUZZERS),$(FUZZERS))
	@tests/fuzz/run $(BUILD)/sluice 2000 $(filter-out $(SLOW_FUZZERS),$(FUZZERS))

-include $(call find,$(FUZZ_BUILD)/objects,*.d)

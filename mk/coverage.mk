# The share of lines that the tests run, in the pager and in each parser. docs/reliability.md has the figures.

COVERED_pager := $(wildcard cache/*.c io/*drive.c) io/arena.c io/file_watch.c io/weight_file.c
COVERED_model-files := $(filter-out $(addprefix engine/format/,draft_% output.c writer.c),$(wildcard engine/format/*.c))
COVERED_tokenizers := $(wildcard engine/text/*.c)
COVERED_jinja := $(wildcard engine/text/jinja/*.c)
COVERED_grammars := $(wildcard engine/text/grammar/*.c)
COVERED_calls := $(wildcard engine/text/reply/*.c)
COVERED_requests := $(wildcard tools/serve/dialects/*.c) tools/serve/body.c
COVERED_traces := tools/trace.c
COVERED_state := io/state.c io/profile.c $(addprefix tools/,census/exchange.c chat/history.c perplexity/saved_run.c) \
	$(addprefix engine/,census_file.c cluster/shares.c part.c places.c prefixes/record.c trunk/choice.c trunk/file.c)
COVERED_PARTS := pager model-files tokenizers jinja grammars calls requests traces state
PARSER_SOURCES := $(foreach part,$(filter-out pager,$(COVERED_PARTS)),$(COVERED_$(part)))

ifeq ($(VARIANT),coverage)
$(call objects_of,$(call find,kernels tests,*.c)): SANITIZERS :=
endif

.PHONY: coverage report-coverage

coverage: ## Run the tests, and fail if they miss over a tenth of the lines of the pager or of a parser
	@scripts/packages install coverage
	@find build/coverage -name '*.gcda' -delete 2>/dev/null || true
	@$(MAKE) --no-print-directory COVERAGE=1 CUDA=off test
	@$(MAKE) --no-print-directory COVERAGE=1 CUDA=off -k report-coverage

report-coverage: $(COVERED_PARTS:%=covered/%)

covered/%: FORCE
	@printf '%-12s' $*
	@gcovr $(addprefix -f ,$(COVERED_$*)) --fail-under-line 90 --print-summary -o $(BUILD)/$*.txt \
		$(addprefix $(BUILD)/objects/,$(sort $(dir $(COVERED_$*)))) >$(BUILD)/$*.summary; \
		status=$$?; grep ^lines $(BUILD)/$*.summary; exit $$status

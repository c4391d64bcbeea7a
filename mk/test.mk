# Each folder under tests/ with *_test.c files is one program: tests/engine/text is $(BUILD)/tests/engine-text.

TEST_SOURCES := $(call find,tests,*_test.c)
SUPPORT_SOURCES := $(filter-out $(TEST_SOURCES),$(call find,tests/support,*.c))
TEST_FOLDERS := $(sort $(patsubst tests/%/,%,$(dir $(TEST_SOURCES))))
program_of = $(BUILD)/tests/$(subst /,-,$1)
TEST_PROGRAMS := $(CLIENT_TESTS) $(foreach folder,$(TEST_FOLDERS),$(call program_of,$(folder)))
JOBS ?= $(shell nproc)
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct

# Its criterion.h stands in front of Criterion's.
$(foreach source,$(call find,tests,*.c),$(eval FLAGS_$(source) += -Itests/support/include))

# Optimising Criterion's macros takes longer than the tests' own code ever runs.
$(call objects_of,$(filter-out tests/kernels/%,$(TEST_SOURCES))): override CFLAGS += -O0

$(BUILD)/libsupport.a: $(call objects_of,$(SUPPORT_SOURCES))

define test_program
$(call program_of,$1): $(call objects_of,$(wildcard tests/$1/*_test.c)) \
		$(BUILD)/libsupport.a $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$$(call link,-lcriterion)
endef
$(foreach folder,$(TEST_FOLDERS),$(eval $(call test_program,$(folder))))

.PHONY: test test-programs run-tests

test: ## Install missing packages, then run the tests; with SANITIZE=1, under ASan and UBSan
	@scripts/packages install build fetch test
	@scripts/packages install emulate || echo "Without them the tests on emulated processors are skipped"
	@scripts/packages install page browse || echo "Without them the tests of the web page are skipped"
	@scripts/packages install cluster || echo "Without them the tests of sluice-mpi are skipped"
	@$(MAKE) --no-print-directory -j$(JOBS) test-programs
	@$(BUILD)/sluice tokenize $(TEST_MODEL) -p a >/dev/null 2>&1 || { \
		echo "Downloading $(TEST_MODEL) (0.3 GB); without it the tests on its weights are skipped"; \
		$(BUILD)/sluice pull $(TEST_MODEL) >/dev/null || true; }
	@$(RUN_TESTS) $(TEST_PROGRAMS)

test-programs: $(BUILD)/sluice $(TEST_PROGRAMS)

run-tests: test-programs
	@$(RUN_TESTS) $(TEST_PROGRAMS)

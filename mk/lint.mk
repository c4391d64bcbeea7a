# Formatting and static checks, for all code. Warnings are errors.

CODE_FOLDERS := io policy cache kernels engine tools tests bench examples manual
C_SOURCES := $(call find,$(CODE_FOLDERS),*.c)
FORMATTED := $(C_SOURCES) $(foreach suffix,h cu cuh,$(call find,$(CODE_FOLDERS),*.$(suffix)))
TYPED_PYTHON := $(call find,bench scripts,*.py)
LINTERS := $(BUILD)/linters/bin

.PHONY: format lint lint-format lint-python lint-includes

$(LINTERS)/ruff:
	@echo "Installing ruff and mypy into $(BUILD)/linters"
	@python3 -m venv $(BUILD)/linters
	@$(LINTERS)/pip install --quiet --disable-pip-version-check 'ruff==0.14.*' 'mypy==1.18.*'

format: $(LINTERS)/ruff ## Format all code in place
	@clang-format -i $(FORMATTED)
	@$(LINTERS)/ruff format --quiet .

lint: lint-format lint-includes lint-python $(addprefix tidy/,$(C_SOURCES)) ## Run the formatters' checks and the linters

lint-format:
	@clang-format --dry-run --Werror $(FORMATTED)

lint-includes:
	@scripts/check-includes

lint-python: $(LINTERS)/ruff
	@$(LINTERS)/ruff format --quiet --check .
	@$(LINTERS)/ruff check --quiet .
	@$(if $(TYPED_PYTHON),$(LINTERS)/mypy --no-error-summary $(TYPED_PYTHON))

# The kernels of another processor are checked against its C library's headers, which scripts/packages installs.
triple_of = $(if $(filter kernels/arm/%,$1),aarch64,x86_64)-linux-gnu
target_of = $(if $(filter $(FOREIGN_KERNELS),$1),--target=$(triple_of) -isystem /usr/$(triple_of)/include)

# How far the analyzer follows the paths through one function. Its own default, 225000, is too slow for CI.
TIDY_NODES ?= 15000
TIDY_DEPTH = -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

# The analyzer scatters small objects over its heap, and is a tenth faster if glibc puts that on huge pages.
tidy/%: export GLIBC_TUNABLES := glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:glibc.malloc.tcache_count=1000

# `make tidy/io/log.c` checks one file.
tidy/%: FORCE
	@echo "  TIDY  $*"
	@said=$$(clang-tidy --quiet $* -- $(call target_of,$*) $(call flags_of,$*) $(TIDY_DEPTH) 2>&1) || { echo "$$said"; exit 1; }

compile_commands.json: FORCE ## Write the compilation database for editors
	$(file >$@,[$(foreach source,$(C_SOURCES),$(call database_entry,$(source)))])

database_entry = $(if $(filter $(firstword $(C_SOURCES)),$1),,$(shell echo ,)){"directory": "$(CURDIR)", "file": "$1", \
	"command": "$(CC) $(subst ",\",$(call flags_of,$1)) -c $1"}

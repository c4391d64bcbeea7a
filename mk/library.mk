# The libraries that are installed. Unlike $(BUILD)/libsluice.a, which the program and the tests link, they show no name
# but those of sluice.h.

# Raise the number when a program built against the last release would break, as when a struct of sluice.h grows.
SONAME := libsluice.so.0
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

all: $(addprefix $(BUILD)/lib/,libsluice.a libsluice.so sluice.pc.in)

$(BUILD)/lib/exports: engine/sluice.h
	@mkdir -p $(@D)
	@sed -nE 's/^[a-z].*[ *](sluice_[a-z0-9_]+)\(.*/\1/p' $< >$@

# Names can be hidden only within one object. C++'s section groups are dissolved, or a program's own could displace them.
$(BUILD)/lib/sluice.o: $(BUILD)/libsluice.a $(BUILD)/lib/exports
	@$(CC) -r -nostdlib -Wl,--force-group-allocation $$(sed 's/^/-u /' $(@D)/exports) $< -o $@
	@$(OBJCOPY) --keep-global-symbols=$(@D)/exports $@

$(BUILD)/lib/libsluice.a: $(BUILD)/lib/sluice.o

$(BUILD)/lib/$(SONAME): $(BUILD)/lib/sluice.o
	$(call link,-shared -Xlinker -soname=$(SONAME) -Xlinker --exclude-libs=ALL)

$(BUILD)/lib/libsluice.so: $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

# With Requires.private, even a program that links the shared library would need those libraries' -dev packages.
PRIVATE_LIBRARIES = $(shell pkg-config --static --libs $(LIBRARY_PACKAGES)) $(subst ",,$(CUDA_LIBRARIES)) -pthread -lm

$(BUILD)/lib/sluice.pc.in: packaging/sluice.pc.in $(BUILD)/lib/sluice.o
	@sed 's|@VERSION@|$(VERSION)|; s| *@SANITIZERS@|$(SANITIZERS:%= %)|; s|@PRIVATE@|$(strip $(PRIVATE_LIBRARIES))|' $< >$@

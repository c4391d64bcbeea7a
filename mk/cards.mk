# Tests of whole models on fake cards: see tests/support/fake_card.h.

FAKE_CARD_WRAPS := -Wl,--wrap=cuda_backend_open,--wrap=cuda_card_count,--wrap=cpu_backend_open,--wrap=time_card

$(BUILD)/tests/engine-cards: private LDFLAGS += $(FAKE_CARD_WRAPS)

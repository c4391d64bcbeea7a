/* Quantized products for many tokens, which arithmetic bounds. A thread block unpacks its rows a stage at a time, once
 * for all its tokens. Each warp then takes 16 rows, and every other fragment of 8 tokens as far as there are any. */
#pragma once

#include "kernels/cuda/fragments.cuh"
#include "kernels/cuda/stage.cuh"

struct wide {
    static constexpr unsigned THREADS = stage::THREADS, ROWS = stage::ROWS, TOKENS = stage::TOKENS;
    static constexpr unsigned RESIDENT_BLOCKS = 3;
    static constexpr unsigned ROW_WARPS = ROWS / FRAGMENT_ROWS;
    static constexpr unsigned TOKEN_STEP = THREADS / WARP_LANES / ROW_WARPS * FRAGMENT_TOKENS;
    static constexpr unsigned FRAGMENT_LIMIT = TOKENS / TOKEN_STEP; /* of a warp */

    union shared {
        struct stage stage;
        float results[TOKENS * ROWS];
    };

    typedef float fragment_totals[2][2];

    DEVICE unsigned warp_row()
    {
        return threadIdx.x / WARP_LANES % ROW_WARPS * FRAGMENT_ROWS;
    }

    DEVICE unsigned warp_token(unsigned fragment)
    {
        return fragment * TOKEN_STEP + threadIdx.x / WARP_LANES / ROW_WARPS * FRAGMENT_TOKENS;
    }

    /* Calls `use` for each of a thread's sums in a fragment. */
    template <typename Use> DEVICE void each_sum(Use use)
    {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            use(i / 2, i % 2);
    }

    template <unsigned GROUPS> DEVICE void read_groups(row_piece (&pieces)[GROUPS], const stage &stage, unsigned first)
    {
        for (unsigned g = 0; g < GROUPS; g++)
            pieces[g] = read_rows(stage.rows + warp_row(), first + g);
    }

    template <unsigned GROUPS>
    DEVICE fragment_sums multiply_groups(const row_piece (&rows)[GROUPS], const stage &stage, unsigned fragment,
                                         unsigned first, int start)
    {
        token_piece tokens[GROUPS];
        for (unsigned g = 0; g < GROUPS; g++)
            tokens[g] = read_tokens(stage.tokens + warp_token(fragment), first + g);
        fragment_sums sums = {{{start, start}, {start, start}}};
        add_products(sums, rows, tokens);
        return sums;
    }

    /* Adds the block at slice `s` to a fragment's totals. `term` is given its row's d and dmin, and the sum's place. */
    template <typename Term>
    DEVICE void chain(fragment_totals &totals, const stage &stage, unsigned fragment, unsigned s, Term term)
    {
        float2 scales = *(const float2 *)&stage.input_scales[s][warp_token(fragment) + fragment_token(0)];
        each_sum([&](unsigned r, unsigned t) {
            float2 both = stage.d_and_dmin[s][warp_row() + fragment_row(r)];
            totals[r][t] = fmaf(t ? scales.y : scales.x, term(both.x, both.y, r, t), totals[r][t]);
        });
    }

    /* Blocks of 32. Their sums are below 2^22, so one that starts from the bits of 1.5 · 2^23 is a float already, and a
     * subtraction takes the place of the slower conversion. */
    template <unsigned FRAGMENTS, bool HAS_MINIMUMS>
    DEVICE void add_small_blocks(fragment_totals *totals, const stage &stage, unsigned block_count)
    {
        constexpr float ORIGIN = 0x1.8p23f;
        const row_piece mins[SLICE_GROUPS] = {uniform_rows(EACH_BYTE), uniform_rows(EACH_BYTE)};
#pragma unroll 1
        for (unsigned s = 0; s < block_count; s++) {
            row_piece rows[SLICE_GROUPS];
            read_groups(rows, stage, s * SLICE_GROUPS);
#pragma unroll
            for (unsigned f = 0; f < FRAGMENTS; f++) {
                fragment_sums sums = multiply_groups(rows, stage, f, s * SLICE_GROUPS, float_bits(ORIGIN)),
                              min_sums = {};
                if (HAS_MINIMUMS)
                    min_sums = multiply_groups(mins, stage, f, s * SLICE_GROUPS, 0);
                chain(totals[f], stage, f, s, [&](float d, float dmin, unsigned r, unsigned t) {
                    return block_term(HAS_MINIMUMS, d, float_from_bits(sums.at[r][t]) - ORIGIN, dmin,
                                      min_sums.at[r][t]);
                });
            }
        }
    }

    /* The sums of a block of 256, in which GROUPS groups share a scale. */
    template <unsigned FRAGMENTS, unsigned GROUPS>
    DEVICE void sum_large_block(fragment_sums (&sums)[FRAGMENTS], const stage &stage)
    {
#pragma unroll 2
        for (unsigned first = 0; first < stage::GROUPS; first += GROUPS) {
            row_piece rows[GROUPS];
            read_groups(rows, stage, first);
#pragma unroll
            for (unsigned f = 0; f < FRAGMENTS; f++) {
                fragment_sums part = multiply_groups(rows, stage, f, first, 0);
                each_sum([&](unsigned r, unsigned t) {
                    sums[f].at[r][t] += stage.scales[warp_row() + fragment_row(r)][first] * part.at[r][t];
                });
            }
        }
    }

    DEVICE fragment_sums sum_minimums(const stage &stage, unsigned fragment)
    {
        row_piece mins[1];
        read_groups(mins, stage, stage::MINS);
        fragment_sums sums = multiply_groups(mins, stage, fragment, stage::LOW_SUMS, 0);
        fragment_sums high = multiply_groups(mins, stage, fragment, stage::HIGH_SUMS, 0);
        each_sum([&](unsigned r, unsigned t) { sums.at[r][t] += high.at[r][t] * (1 << LOW_SUM_BITS); });
        return sums;
    }

    template <unsigned FRAGMENTS>
    DEVICE void add_large_block(fragment_totals *totals, const stage &stage, weight_type type)
    {
        fragment_sums sums[FRAGMENTS] = {};
        if (pairs_share_scales(type))
            sum_large_block<FRAGMENTS, 2>(sums, stage);
        else
            sum_large_block<FRAGMENTS, 1>(sums, stage);
#pragma unroll
        for (unsigned f = 0; f < FRAGMENTS; f++) {
            fragment_sums min_sums = has_minimums(type) ? sum_minimums(stage, f) : fragment_sums{};
            chain(totals[f], stage, f, 0, [&](float d, float dmin, unsigned r, unsigned t) {
                return block_term(has_minimums(type), d, (float)sums[f].at[r][t], dmin, min_sums.at[r][t]);
            });
        }
    }

    /* Each number of fragments has code of its own, so that no branch stands between one and the next. */
    template <unsigned FRAGMENTS = FRAGMENT_LIMIT>
    DEVICE void add_stage(fragment_totals *totals, const stage &stage, const tile &tile, unsigned slice_count)
    {
        weight_type type = tile.matrix.type;
        if constexpr (FRAGMENTS > 0) {
            if (!has_token(tile, warp_token(FRAGMENTS - 1)))
                add_stage<FRAGMENTS - 1>(totals, stage, tile, slice_count);
            else if (form_of(type) == FORM_Q256)
                add_large_block<FRAGMENTS>(totals, stage, type);
            else if (has_minimums(type))
                add_small_blocks<FRAGMENTS, true>(totals, stage, slice_count);
            else
                add_small_blocks<FRAGMENTS, false>(totals, stage, slice_count);
        }
    }

    DEVICE void multiply(const tile &tile, shared &shared)
    {
        constexpr unsigned ROUNDS = TOKENS / stage::LINES_AT_ONCE;
        input_form form = form_of(tile.matrix.type);
        uint32_t width = tile.matrix.width, slice_count = width / SLICE_WEIGHTS;
        const uint8_t *inputs[ROUNDS];
        for (unsigned round = 0; round < ROUNDS; round++)
            inputs[round] = token_row(tile, form, round * stage::LINES_AT_ONCE + threadIdx.x / stage::SLICES);

        fragment_totals totals[FRAGMENT_LIMIT] = {};
#pragma unroll 1
        for (uint32_t first = 0; first < slice_count; first += stage::SLICES) {
#pragma unroll
            for (unsigned round = 0; round < ROUNDS; round++) {
                unsigned token = round * stage::LINES_AT_ONCE + threadIdx.x / stage::SLICES;
                if (has_token(tile, token - token % FRAGMENT_TOKENS))
                    stage_token(shared.stage, token, inputs[round], form, width, first);
            }
            __pipeline_commit();
            with_quantized_reader(tile.matrix.type,
                                  [&](auto reader) { stage_rows<decltype(reader)>(shared.stage, tile, first); });
            __pipeline_wait_prior(0);
            __syncthreads();
            add_stage(totals, shared.stage, tile, min(slice_count - first, stage::SLICES));
            __syncthreads();
        }
#pragma unroll
        for (unsigned f = 0; f < FRAGMENT_LIMIT; f++)
            each_sum([&](unsigned r, unsigned t) {
                put_result(tile, warp_row() + fragment_row(r), warp_token(f) + fragment_token(t), totals[f][r][t]);
            });
    }
};

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "io/topology.h"
#include "tests/support/command.h"
#include "tests/support/mock_hub.h"
#include "tests/support/models.h"
#include "tests/support/sandbox.h"

#define FIRST "m-00001-of-00003.gguf"
#define SECOND "m-00002-of-00003.gguf"
#define THIRD "m-00003-of-00003.gguf"

static struct outcome outcome;

#define VERIFY(status, ...)                                                          \
    do {                                                                             \
        outcome = SLUICE("verify", __VA_ARGS__);                                     \
        cr_assert_eq(outcome.exit_status, status, "%s%s", outcome.out, outcome.err); \
    } while (0)

static void set_up(void)
{
    mock_hub_start();
    cr_assert(chdir(scratch_path(".").text) == 0);
    setenv("PATH", path_format("%s:%s", build_path("").text, getenv("PATH")).text, 1);
}

TestSuite(verify, .init = set_up);

static void shell(const char *script)
{
    struct outcome result = run_program((const char *[]){"sh", "-ec", script, NULL}, NULL);
    cr_assert_eq(result.exit_status, 0, "%s: %s", script, result.err);
}

/* Runs the indented lines of the last message, as a user would. */
static void follow_advice(void)
{
    for (char *rest = outcome.err, *line; (line = strsep(&rest, "\n"));)
        if (has_prefix(line, "  "))
            shell(line);
}

static void overwrite(const char *name, off_t offset, int byte, size_t size)
{
    static char bytes[16384];
    int fd = open(name, O_WRONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && pwrite(fd, memset(bytes, byte, size), size, offset) == (ssize_t)size);
    close(fd);
}

static void overwrite_weights(const char *name, int byte, size_t size)
{
    overwrite(name, (off_t)align_down((uint64_t)scratch_size(name) / 2, 4096), byte, size);
}

static void make_shards(const char *folder)
{
    synth_model("llama", "q4_k", path_join(folder, "m.gguf").text, 3);
}

Test(verify, field_case_2_one_shard_is_named_and_its_commands_fetch_only_that)
{
    make_shards("hub/files/Q4_K");
    shell("mkdir \"it's here\"; cp -r hub/files/Q4_K \"it's here\"");
    VERIFY(0, "it's here", "--repo", "acme/model");
    ASSERT_SAYS(outcome.out, "3 of 3 files match the checksums of acme/model");

    overwrite_weights("it's here/Q4_K/" SECOND, 0x21, 2);
    VERIFY(1, "it's here", "--repo", "https://huggingface.co/acme/model");
    ASSERT_SAYS(outcome.out, "intact      " FIRST "\ndamaged     " SECOND " does not match its checksum.\nintact  ");
    ASSERT_SAYS(outcome.err, SECOND " must be fetched again.");
    cr_assert_null(strstr(outcome.err, "another upload"));
    follow_advice();
    cr_assert(mock_hub_matches("Q4_K/" SECOND, "it's here/Q4_K/" SECOND));
    shell("test $(grep -c /bytes/ hub/requests) = 1");

    /* The pull has noted the repository. */
    overwrite("it's here/Q4_K/" FIRST, 16, 0x01, 4);
    shell("cd it*/Q4_K; truncate -s -1000 " SECOND "; rm " THIRD);
    VERIFY(1, "it's here/Q4_K/" THIRD);
    ASSERT_SAYS(outcome.out, "damaged     " FIRST);
    ASSERT_SAYS(outcome.out, "incomplete  " SECOND " is 1000 bytes short");
    ASSERT_SAYS(outcome.out, "incomplete  " THIRD " is absent");
    follow_advice();
    VERIFY(0, "it's here", "--json");
    ASSERT_SAYS(outcome.out, "{\"ok\": true, \"repo\": \"acme/model\"");
    ASSERT_SAYS(outcome.out, THIRD "\", \"verdict\": \"intact\", \"checksum_from\": \"hub\"");
}

Test(verify, an_edited_config_is_no_damage_but_a_broken_tokenizer_is)
{
    synth_model("llama", NULL, "hub/files", 2);
    shell("cp -r hub/files m; echo acme/model >m/.sluice-source; echo >>m/config.json");
    VERIFY(0, "m");
    ASSERT_SAYS(outcome.out, "changed     config.json");
    overwrite("m/tokenizer.json", 5000, 0, 100);
    VERIFY(1, "m");
    ASSERT_SAYS(outcome.err, "tokenizer.json must be fetched again");
    follow_advice();
    cr_assert(mock_hub_matches("tokenizer.json", "m/tokenizer.json"));

    mock_hub_set("listing", "[]");
    VERIFY(1, "m", "--repo", "acme/model");
    ASSERT_SAYS(outcome.err, "acme/model does not list model-00001-of-00002.safetensors");
    VERIFY(0, "m");
    ASSERT_SAYS(outcome.err, "Going on without the checksums of acme/model");
    ASSERT_SAYS(outcome.out, "2 files have no checksum");
}

Test(verify, blobs_need_no_hub_and_the_blob_is_what_is_deleted)
{
    make_shards("hub/files");
    shell("d=models--acme--model; mkdir -p $d/blobs $d/snapshots/r; for f in hub/files/*; do s=$(sha256sum <$f | cut "
          "-c-64); cp $f $d/blobs/$s; ln -s ../../blobs/$s $d/snapshots/r/${f##*/}; done");
    overwrite_weights("models--acme--model/snapshots/r/" THIRD, 0x21, 2);
    VERIFY(1, "models--acme--model");
    cr_assert_eq(scratch_size("hub/requests"), 0);
    ASSERT_SAYS(outcome.err, "/blobs/");
    follow_advice();
    VERIFY(0, "models--acme--model");
    shell("test -L models--acme--model/snapshots/r/" THIRD);
}

Test(verify, a_file_after_the_repository_says_which_model_is_meant)
{
    synth_model("llama", "q4_k", "hub/files/old/m.gguf", 1);
    shell("mkdir hub/files/new; cp hub/files/old/m.gguf hub/files/new/; cp hub/files/old/m.gguf .");
    overwrite_weights("hub/files/new/m.gguf", 1, 16);
    VERIFY(1, "m.gguf", "--repo", "acme/model");
    ASSERT_SAYS(outcome.err, "two checksums");
    VERIFY(0, "m.gguf", "--repo", "acme/model:old/m.gguf");
    VERIFY(1, "m.gguf", "--repo", "https://huggingface.co/acme/model/blob/main/new/m.gguf");
    ASSERT_SAYS(outcome.err, "acme/model:new/m.gguf");
    VERIFY(1, "m.gguf", "--repo", "acme/model:other");
    ASSERT_SAYS(outcome.err, "no file, folder or quantization \"other\"");
}

Test(verify, a_renamed_file_is_found_in_the_repository)
{
    synth_model("llama", "q4_k", "hub/files/Q4/m.gguf", 1);
    mock_hub_add("Q8/m.gguf", 100);
    shell("mkdir cache; ln hub/files/Q4/m.gguf cache/acme_model_Q4_m.gguf; ln hub/files/Q4/m.gguf mine.gguf");
    VERIFY(0, "mine.gguf", "--repo", "acme/model");
    ASSERT_SAYS(outcome.out, "intact");
    setenv("LLAMA_CACHE", path_absolute("cache").text, 1);
    VERIFY(0, "cache/acme_model_Q4_m.gguf");
    ASSERT_SAYS(outcome.out, "matches the checksums of acme/model");
}

Test(verify, ollama_s_blob_is_held_to_its_name)
{
    synth_model("llama", "q4_k", "m.gguf", 1);
    shell("mkdir blobs; ln m.gguf blobs/sha256-$(sha256sum <m.gguf | cut -c-64)");
    struct listing listing = listing_read("blobs");
    struct file_path blob = path_join("blobs", listing.entries[0]->d_name);
    listing_release(&listing);
    VERIFY(0, blob.text);
    ASSERT_SAYS(outcome.out, "intact");
    overwrite_weights("m.gguf", 0x21, 2);
    VERIFY(1, blob.text);
    ASSERT_SAYS(outcome.err, "ollama pull");
}

Test(verify, a_list_is_matched_by_folder_and_covers_shards_and_copies_on_other_drives)
{
    make_shards("a");
    shell("mkdir b; sha256sum a/* >SUMS; echo $(printf %064d 0) other/" FIRST " >>SUMS; mv a/" THIRD " b; cp a/" SECOND
          " b");
    overwrite_weights("b/" SECOND, 0x21, 2);
    VERIFY(1, "a", "--checksums", "SUMS", "--drive", "b");
    ASSERT_SAYS(outcome.out, "intact      " THIRD);
    ASSERT_SAYS(outcome.out, "/b/" SECOND " does not match");
    follow_advice();
    VERIFY(0, "a", "--checksums", "SUMS", "--drive", "b");
    shell("mv a c");
    VERIFY(1, "c", "--checksums", "SUMS");
    ASSERT_SAYS(outcome.err, "two checksums that may be meant for " FIRST);
}

Test(verify, without_checksums_the_shards_behind_a_bad_one_are_still_scanned)
{
    make_shards("a");
    VERIFY(0, "a");
    ASSERT_SAYS(outcome.out, "Other wrong bytes cannot be seen");
    shell("truncate -s -1000 a/" FIRST);
    overwrite_weights("a/" SECOND, 0, 8192);
    overwrite_weights("a/" THIRD, 0xff, 300);
    VERIFY(1, "a");
    ASSERT_SAYS(outcome.out, SECOND " has 8.0 KiB of zeros at byte");
    ASSERT_SAYS(outcome.out, THIRD " has a number that is not finite at byte");
    ASSERT_SAYS(outcome.err, "judged without a checksum");
    ASSERT_SAYS(outcome.err, "sluice pull OWNER/REPO:" THIRD);
}

static void confine(void)
{
    refuse_system_call(SYS_io_uring_setup, EPERM);
    refuse_direct_open();
}

Test(verify, buffered_reads_by_threads_leave_the_page_cache_empty)
{
    static unsigned char pages[1 << 14];
    synth_model("llama", NULL, "m.gguf", 1);
    shell("sha256sum <m.gguf >SUM");
    size_t size = (size_t)scratch_size("m.gguf"), page_count = size / (size_t)getpagesize(), held_count = 0;
    int fd = open("m.gguf", O_RDONLY | O_CLOEXEC);
    cr_assert(fd >= 0 && fsync(fd) == 0 && page_count < sizeof pages);
    outcome = SLUICE_WITH(confine, "verify", "m.gguf", "--checksums", "SUM");
    ASSERT_SAYS(outcome.out, "intact      m.gguf");
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    cr_assert(map != MAP_FAILED && mincore(map, size, pages) == 0);
    for (size_t i = 0; i < page_count; i++)
        held_count += pages[i] & 1;
    munmap(map, size);
    close(fd);
    struct topology topology = {0};
    topology_add("", "m.gguf", &topology);
    if (topology.traits & STORAGE_MEMORY)
        cr_skip_test("The scratch folder lies in memory.");
    cr_assert_leq(held_count, page_count / 10);
}

Test(verify, a_blob_is_told_from_another_of_its_size_by_its_name)
{
    synth_model("llama", "q4_k", "hub/files/a.gguf", 1);
    shell("cd hub/files; cp a.gguf b.gguf; mkdir ../../blobs ../../empty; "
          "cp a.gguf ../../blobs/sha256-$(sha256sum a.gguf | cut -c-64)");
    overwrite_weights("hub/files/b.gguf", 0x21, 2);
    struct file_path blob = path_format("blobs/sha256-%s", path_name(mock_hub_blob_name("a.gguf").text));
    VERIFY(0, blob.text, "--repo", "acme/model", "--drive", "empty");
    ASSERT_SAYS(outcome.out, "matches the checksums of acme/model");
    ASSERT_SAYS(outcome.err, "nothing there is checked");
}

Test(verify, a_projector_is_checked_though_it_cannot_be_run)
{
    cr_assert_eq(SLUICE("synth", "llama", "--out", "hub/files/mmproj.gguf").exit_status, 0);
    shell("LC_ALL=C sed -i 's/tokenizer.ggml.tokens/tokenizer.ggml.absent/' hub/files/mmproj.gguf");
    struct pulled pulled = PULL("acme/model:mmproj.gguf");
    ASSERT_PULLED(pulled);
    cr_assert_null(strstr(pulled.log, "sluice run"));
    ASSERT_SAYS(SLUICE("plan", "acme/model:mmproj.gguf").err, "vision projector");
    VERIFY(0, "acme/model:mmproj.gguf");
    ASSERT_SAYS(outcome.out, "intact      mmproj.gguf");
}

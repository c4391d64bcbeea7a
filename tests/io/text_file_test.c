#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tests/support/scratch.h"

static struct error error;

static void check_reads_as(const char *bytes, size_t byte_count, const char *expected)
{
    char *text;
    size_t size;
    ASSERT_OK(file_read_text(scratch_file("text", bytes, byte_count).text, KIB, &text, &size, &error));
    cr_assert_str_eq(text, expected);
    cr_assert_eq(size, strlen(expected));
    free(text);
}

Test(text_file, every_way_of_saving_gives_the_same_text)
{
    check_reads_as("h\xc3\xa9", 3, "h\xc3\xa9");
    check_reads_as("\xef\xbb\xbfh\xc3\xa9", 6, "h\xc3\xa9");
    check_reads_as("\xff\xfeh\0\xe9\0", 6, "h\xc3\xa9");
    check_reads_as("\xfe\xff\0h\0\xe9", 6, "h\xc3\xa9");
    check_reads_as("", 0, "");
}

Test(text_file, only_scattered_nuls_are_taken_for_utf16)
{
    static const char unfinished[200] = "{\"a\": ";
    ASSERT_OK(text_check_narrow("a", unfinished, sizeof unfinished, &error));
    ASSERT_OK(text_check_narrow("a", "a\0b", 3, &error));
    cr_assert_eq(text_check_narrow("a", "h\0i\0", 4, &error), FAILED);
}

Test(text_file, faults_are_named)
{
    char *text;
    size_t size;
    cr_assert_eq(file_read_text(scratch_file("odd", "\xff\xfeh", 3).text, KIB, &text, &size, &error), FAILED);
    ASSERT_SAYS(error.message, "Save it as UTF-8");
    cr_assert_eq(file_read_text(scratch_file("long", "12345", 5).text, 4, &text, &size, &error), FAILED);
    ASSERT_SAYS(error.message, "larger than 4 bytes");
    cr_assert_eq(file_read_text(scratch_path(".").text, KIB, &text, &size, &error), FAILED);
    ASSERT_SAYS(error.message, "Is a directory");
}

/* Standard input is `fd`, so what has been taken from it shows afterwards. */
static status read_input(int fd, size_t limit_bytes)
{
    char *bytes;
    size_t size;
    cr_assert_eq(dup2(fd, STDIN_FILENO), STDIN_FILENO);
    status result = file_read_all("-", limit_bytes, &bytes, &size, &error);
    cr_assert_eq(result == OK, size <= limit_bytes);
    free(bytes);
    return result;
}

Test(text_file, past_the_limit_a_file_is_not_read_and_a_pipe_by_one_byte)
{
    int fd = open(scratch_file("large", "", 0).text, O_RDWR), ends[2], left_bytes;
    cr_assert_eq(ftruncate(fd, MIB + 1), 0);
    cr_assert_eq(read_input(fd, MIB), FAILED);
    ASSERT_SAYS(error.message, "larger than 1.0 MiB");
    cr_assert_eq(lseek(fd, 0, SEEK_CUR), 0);
    cr_assert_eq(lseek(fd, 1, SEEK_SET), 1);
    ASSERT_OK(read_input(fd, MIB));

    static const char zeros[8000];
    cr_assert(pipe(ends) == 0 && write(ends[1], zeros, sizeof zeros) == sizeof zeros);
    cr_assert_eq(read_input(ends[0], 5000), FAILED);
    cr_assert(ioctl(ends[0], FIONREAD, &left_bytes) == 0 && left_bytes == sizeof zeros - 5001);
}

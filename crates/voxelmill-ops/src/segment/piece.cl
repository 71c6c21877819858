// Counting a tile's runs along x, and writing the list of piece.rs. A thread has one word: 32
// voxels of a row. For each word, `starts` has the bits at which runs start and `before` counts
// the runs before it.

#define RUNS found[0]
#define IS_LISTED found[1]
#define TALLY_WORDS 2
#define LOWEST_BIT(bits) COUNT_ONES(~(bits) & ((bits) - 1))

// Leaves in `sums` each thread's `count` plus those of the threads before it.
#define SUM_ACROSS_GROUP(sums, count)                                                     \
    sums[THREAD_IN_GROUP] = count;                                                        \
    BARRIER;                                                                              \
    for (u32 step = 1; step < GROUP; step *= 2) {                                         \
        const u32 earlier = THREAD_IN_GROUP >= step ? sums[THREAD_IN_GROUP - step] : 0;   \
        BARRIER;                                                                          \
        sums[THREAD_IN_GROUP] += earlier;                                                 \
        BARRIER;                                                                          \
    }

// Notes a word's `run_starts`, the runs before it in its group, and those of the whole group.
#define COUNT_IN_GROUP(sums, word, run_starts)                                            \
    SUM_ACROSS_GROUP(sums, COUNT_ONES(run_starts))                                        \
    if (word < words) {                                                                   \
        starts[word] = run_starts;                                                        \
        before[word] = sums[THREAD_IN_GROUP] - COUNT_ONES(run_starts);                    \
    }                                                                                     \
    if (THREAD_IN_GROUP == GROUP - 1) group_runs[GROUP_INDEX] = sums[GROUP - 1];

// One group turns the runs of each group into the runs before it.
KERNEL sum_groups(u32 first_group, OUTPUT(u32) found, OUTPUT(u32) group_runs, u32 words, u32 too_many) {
    SHARED u32 sums[GROUP];
    const u32 groups = (words + GROUP - 1) / GROUP, share = (groups + GROUP - 1) / GROUP;
    const u32 first = min(THREAD_IN_GROUP * share, groups), end = min(first + share, groups);
    u32 runs = 0;
    for (u32 group = first; group < end; group++) runs += group_runs[group];
    SUM_ACROSS_GROUP(sums, runs)
    u32 total = sums[THREAD_IN_GROUP] - runs;
    for (u32 group = first; group < end; group++) {
        const u32 own = group_runs[group];
        group_runs[group] = total;
        total += own;
    }
    if (THREAD_IN_GROUP == GROUP - 1) {
        RUNS = total;
        IS_LISTED = total < too_many;
    }
}

// The start, end and value of a run in a list.
#define LISTED(list, run) ((list) + HEADER_WORDS + words / words_per_row + 3 * (run))

// Lists the starts and ends that lie in `word`. `first_run` is the first that starts in it, and
// `goes_on` is the top bit if the word to its right begins within a run.
FUNCTION void list_word(GLOBAL_POINTER(u32) list, u32 word, u32 words, u32 words_per_row, u32 first_x,
                        u32 bits, u32 run_starts, u32 goes_on, u32 first_run) {
    const u32 x = first_x + word % words_per_row * 32;
    u32 run = first_run - (bits & ~run_starts & 1);
    for (u32 ends = bits & ~((bits & ~run_starts) >> 1 | goes_on); ends; ends &= ends - 1) {
        LISTED(list, run++)[1] = x + LOWEST_BIT(ends) + 1;
    }
    for (run = first_run; run_starts; run_starts &= run_starts - 1) {
        LISTED(list, run++)[0] = x + LOWEST_BIT(run_starts);
    }
    if ((word + 1) % words_per_row == 0) list[HEADER_WORDS + word / words_per_row] = run;
}

// Each command's words, help and flags.
#include "app/table.h"

#define CHOOSING (WITH(LAYER) | WITH(POOL))
#define QUERYING                                                                                                       \
    (WITH(ID) | WITH(ALLOW_INCOMPLETE) | WITH(MODEL) | WITH(CONTEXT) | WITH(ALPHABET) | COLUMNS | WITH(FORMAT) |       \
     WITH(JSON) | WITH(NO_SELF))
#define ALIGNING (WITH(MAX_EVALUE) | WITH(CANDIDATES) | WITH(DEVICE) | WITH(THREADS) | WITH(QUIET))
#define LINKING (ALIGNING | WITH(MIN_COVERAGE) | WITH(MIN_IDENTITY))

const struct command COMMANDS[] = {
    {"embed", "INPUT...", "embed sequences into a SQLite database",
     "INPUT is FASTA, FASTQ, PIR, CSV or TSV, plain, gzip or bgzip; - is standard input. Running a command again adds\n"
     "only what is missing. An existing database's settings take the place of the defaults. Without -o,\n"
     "proteins.fasta goes to proteins.sqlite in this folder.\n",
     "embed proteins.fasta --model esm2-8m", 1, INT_MAX,
     SHAPING | SCREENING | WITH(QUIET) | COMPUTING | WITH(OUTPUT) | WITH(SHARD) | WITH(REPLACE) | WITH(REUSE) |
         WITH(NO_WAL) | WITH(JSON),
     command_embed},
    {"check", "INPUT...", "find problems in the input, and estimate what embed would need",
     "It loads no weights and writes nothing.\n", "check proteins.fasta.gz --per-residue", 1, INT_MAX,
     SHAPING | SCREENING | WITH(QUIET) | WITH(THREADS) | WITH(JSON), command_check},
    {"info", "DB", "show a database's model, settings, counts and runs", "", "info proteins.sqlite", 1, 1,
     WITH(VERIFY) | WITH(JSON), command_info},
    {"get", "DB ID[:FROM-TO]...", "print the vectors of some records or regions",
     "ID is an id, an accession such as P69905, a BED name or @ORDINAL. A range counts from 1 and includes both ends.\n"
     "It gives per-residue rows if the database has them, and otherwise the windows that overlap it.\n",
     "get proteins.sqlite Q8WZ42:1000-1100 --mean", 2, INT_MAX, CHOOSING | WITH(PER_RESIDUE) | WITH(MEAN) | WITH(JSON),
     command_get},
    {"export", "DB -o FILE", "write the vectors as .npy, .tsv, .h5, .safetensors or .pt",
     "X.npy and X.safetensors come with X.ids.tsv, which has a line for each row. With --format esm, FILE is a\n"
     "folder, which gets a .pt file for each record, as from esm-extract.\n",
     "export proteins.sqlite -o proteins.npy", 1, 1,
     CHOOSING | WITH(OUTPUT) | WITH(PER_RESIDUE) | WITH(FORMAT) | WITH(KEYS) | WITH(IDS) | WITH(ID_COLUMN) |
         WITH(MEAN) | WITH(ALLOW_INCOMPLETE) | WITH(QUIET),
     command_export},
    {"index", "INPUT...", "make a database of proteins to search for homologues in",
     "It reads, resumes, grows and shards as embed does. Without -o, proteins.fasta goes to proteins.index.sqlite. "
     "The\n"
     "layer is the model's best for search, unless --layers names another.\n",
     "index swissprot.fasta.gz --model esm2-35m", 1, INT_MAX,
     WITH(MODEL) | WITH(LAYERS) | (SCREENING & ~WITH(BED)) | WITH(QUIET) | COMPUTING | WITH(OUTPUT) | WITH(SHARD) |
         WITH(REPLACE) | WITH(REUSE) | WITH(JSON),
     command_index},
    {"search", "DB (QUERIES | --id ID)", "align with the proteins of an index, or find the nearest embeddings",
     "QUERIES is another database of that kind, or a sequence file, which is embedded with the database's settings\n"
     "unless --context says otherwise. --model is only for weights that have moved. The formats are tsv, json and, "
     "for\n"
     "an index, m8.\n",
     "search swissprot.index.sqlite unknown.fasta -k 5", 1, 2,
     CHOOSING | QUERYING | ALIGNING | WITH(HITS) | WITH(METRIC), command_search},
    {"domains", "INDEX (QUERIES | --id ID)", "tile each protein with its hits in an index",
     "QUERIES is a sequence file or another index. The formats are tsv, gff3 and json.\n",
     "domains scope.index.sqlite titin.fasta --plot titin.svg", 1, 2, QUERYING | ALIGNING | WITH(PLOT),
     command_domains},
    {"cluster", "INDEX", "group the proteins of an index",
     "Each member is linked to its representative. No link joins two groups, so split by group for training and\n"
     "testing, with --min-coverage 0.\n",
     "cluster proteins.index.sqlite --min-identity 0.5", 1, 1, LINKING | WITH(ALLOW_INCOMPLETE) | WITH(JSON),
     command_cluster},
    {"sql", "DB STATEMENT", "run a query that only reads",
     "cosine(a, b), distance(a, b) and to_json(a) take vectors. The formats are table, tsv and json.\n",
     "sql proteins.sqlite 'SELECT id, length FROM records LIMIT 5'", 2, 2, WITH(FORMAT) | WITH(JSON), command_sql},
    {"report", "DB", "write an HTML page with a map of the embeddings, timings and provenance",
     "Without -o, it is report.html.\n", "report proteins.sqlite -o report.html", 1, 1,
     CHOOSING | WITH(OUTPUT) | WITH(LABELS) | WITH(ID_COLUMN) | WITH(LABEL_COLUMN) | WITH(BY_CLUSTER) | LINKING,
     command_report},
    {"score", "WILDTYPE", "score mutations of a protein, or the pseudo-perplexity of several",
     "A score is log p(mutant) - log p(wild type), summed over the substitutions: higher is fitter.\n",
     "score wildtype.fasta --mutations scan.csv --model esm2-150m", 1, 1,
     COMPUTING | ATTENDING | WITH(MODEL) | WITH(ALPHABET) | COLUMNS | WITH(MUTATIONS) | WITH(MUTATION_COLUMN) |
         WITH(KEEP_COLUMNS) | WITH(POSITIONS) | WITH(METHOD) | WITH(OFFSET) | WITH(MASK_EVERY) | WITH(QUIET),
     command_score},
    {"contacts", "INPUT...", "predict which residues of each protein touch",
     "It prints the likeliest pairs. -o X.h5 stores whole maps, and --plot draws the first. The model is an ESM-2.\n",
     "contacts protein.fasta --plot protein.svg", 1, INT_MAX,
     COMPUTING | COLUMNS | WITH(MODEL) | WITH(CONTEXT) | WITH(ALPHABET) | WITH(MAX_LENGTH) | WITH(PAIRS) |
         WITH(MIN_SEPARATION) | WITH(MIN_PROBABILITY) | WITH(OUTPUT) | WITH(PLOT) | WITH(JSON) | WITH(QUIET),
     command_contacts},
    {"slurm submit", "INPUT... -o DB [-- SBATCH OPTIONS]", "embed on a cluster, as one array job and a merge",
     "It checks and splits the input here, into the folder DB.shards. The options after -- are for each task.\n",
     "slurm submit big.faa.gz -o big.sqlite --shards 200 -- --partition=gpu --gres=gpu:1 --time=4:00:00", 1, INT_MAX,
     SHAPING | SCREENING | COMPUTING | WITH(OUTPUT) | WITH(SHARDS) | WITH(TASK_TIME) | WITH(THROTTLE) | WITH(PLAN_JOB) |
         WITH(NO_MERGE) | WITH(MERGE_SBATCH) | WITH(DRY_RUN) | WITH(QUIET),
     command_slurm_submit},
    {"slurm status", "DB", "show each shard's state and progress, and why one failed", "", "slurm status big.sqlite", 1,
     1, WITH(JSON), command_slurm_status},
    {"slurm resume", "DB [-- SBATCH OPTIONS]", "submit what is neither finished nor in the queue",
     "The options are added to the earlier ones.\n", "slurm resume big.sqlite -- --mem=16G", 1, INT_MAX,
     WITH(THROTTLE) | WITH(MERGE_SBATCH), command_slurm_resume},
    {"slurm cancel", "DB", "stop all its jobs, and keep their work", "", "slurm cancel big.sqlite", 1, 1, 0,
     command_slurm_cancel},
    {"slurm plan", "DB INPUT...", "what the planning job runs", "", "slurm plan big.sqlite big.faa.gz", 2, INT_MAX,
     SHAPING | SCREENING, command_slurm_plan},
    {"slurm task", "DB", "what each task runs", "SLURM_ARRAY_TASK_ID names the shard.\n", "slurm task big.sqlite", 1, 1,
     SHAPING | COMPUTING, command_slurm_task},
    {"slurm merge", "DB", "what the merging job runs", "It removes the shards once the result is verified.\n",
     "slurm merge big.sqlite", 1, 1, 0, command_slurm_merge},
    {"merge", "-o DB DATABASE...", "join databases into one",
     "They are all the shards of one embed --shard, or finished databases with the same settings. It changes none of\n"
     "them. After a stop, the same command goes on.\n",
     "merge -o proteins.sqlite proteins.*-of-8.sqlite", 1, INT_MAX, WITH(OUTPUT) | WITH(QUIET), command_merge},
    {"models", "[fetch MODEL]", "list the models, or download one", "fetch prints the folder that the model is in.\n",
     "models fetch esm2-35m", 0, 2, WITH(JSON) | WITH(QUIET), command_models},
    {"doctor", "", "show devices and libraries, and test each device's arithmetic", "", "doctor", 0, 0, WITH(DEVICE),
     command_doctor},
    {"bench", "attention|model", "time the attention kernel, or a model's shape",
     "Both run on seeded random numbers, and download no weights.\n", "bench attention --head-size 64 --length 8192", 1,
     1,
     COMPUTING | WITH(MODEL) | WITH(HEAD_SIZE) | WITH(HEADS) | WITH(LENGTH) | WITH(KERNELS) | WITH(SOFTMAX) |
         WITH(JSON),
     command_bench},
    {"manual", "man|bash", "print the man page, or the completion script for bash", "", "manual man | man -l -", 1, 1,
     0, command_manual},
};
const int COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS;

# Rscript read.R proteins.sqlite [LAYER [POOLING]]: one kind of embedding as a matrix, with the ids as row names.
# The default is the database's last layer and its first pooling.
words <- commandArgs(trailingOnly = TRUE)
database <- DBI::dbConnect(RSQLite::SQLite(), words[1])
settings <- DBI::dbGetQuery(database, "SELECT key, value FROM settings")
listed <- function(key) strsplit(settings$value[settings$key == key], ",")[[1]]
layer <- as.integer(if (length(words) > 1) words[2] else tail(listed("layers"), 1))
pooling <- if (length(words) > 2) words[3] else listed("pooling")[1]
rows <- DBI::dbGetQuery(database, "SELECT id, dim, vector FROM embeddings WHERE layer = ? AND pooling = ? ORDER BY ordinal",
                        params = list(layer, pooling))
DBI::dbDisconnect(database)
if (nrow(rows) == 0) stop(words[1], " has no ", pooling, " vectors of layer ", layer)
embeddings <- t(sapply(rows$vector, readBin, what = "numeric", n = rows$dim[1], size = 4, endian = "little"))
rownames(embeddings) <- rows$id
cat(dim(embeddings), rownames(embeddings)[1], sprintf("%.6f\n", embeddings[1, 1]))

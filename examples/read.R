# Rscript read.R proteins.sqlite: the embeddings as a matrix, with the ids as row names.
database <- DBI::dbConnect(RSQLite::SQLite(), commandArgs(trailingOnly = TRUE)[1])
rows <- DBI::dbGetQuery(database, "SELECT id, dim, vector FROM embeddings ORDER BY ordinal")
DBI::dbDisconnect(database)
embeddings <- t(sapply(rows$vector, readBin, what = "numeric", n = rows$dim[1], size = 4, endian = "little"))
rownames(embeddings) <- rows$id
cat(dim(embeddings), rownames(embeddings)[1], sprintf("%.6f\n", embeddings[1, 1]))

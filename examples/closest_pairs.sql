-- cosine() is fatseq's own, so: fatseq sql proteins.sqlite "$(cat closest_pairs.sql)"
SELECT a.id AS first, b.id AS second, round(cosine(a.vector, b.vector), 4) AS cosine
FROM embeddings a JOIN embeddings b USING (layer, pooling)
WHERE a.ordinal < b.ordinal ORDER BY cosine DESC LIMIT 5;

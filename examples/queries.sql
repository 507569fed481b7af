-- Run them all with: sqlite3 -header -column proteins.sqlite < queries.sql

-- How many records were embedded, skipped or failed
SELECT status, count(*) AS records, sum(length) AS residues FROM records GROUP BY status;

-- What was skipped or changed, and why
SELECT path, line, id, note FROM records JOIN sources USING (source) WHERE note IS NOT NULL;

-- Records that are longer than any that the model was trained on
SELECT id, length FROM records WHERE beyond_trained_length ORDER BY length DESC;

-- Records with the same sequence
SELECT group_concat(id, ' ') AS ids FROM records WHERE status = 'done' GROUP BY seq_hash HAVING count(*) > 1;

-- The model's speed on each device
SELECT device, round(sum(length) / sum(seconds)) AS residues_a_second FROM timings WHERE NOT reused GROUP BY device;

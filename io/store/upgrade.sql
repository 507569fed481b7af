-- From format 1 to format 2. No stored row is rewritten, so it is quick at any size.
ALTER TABLE entries ADD COLUMN checksum INTEGER;
ALTER TABLE vectors ADD COLUMN checksum INTEGER;
ALTER TABLE residue_chunks ADD COLUMN checksum INTEGER;
CREATE INDEX inputs_by_path ON inputs (path);
CREATE INDEX inputs_by_hash ON inputs (content_hash);
CREATE INDEX hidden_inputs ON inputs (source) WHERE hidden;

-- In a file whose --replace was cut short, the sources after the hidden ones are those that it brought in.
INSERT INTO facts SELECT 'replacing_after', source FROM inputs WHERE hidden ORDER BY source DESC LIMIT 1;

PRAGMA application_id = 1129070914;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE events (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        PRIMARY KEY (job_id, id)
    ) WITHOUT ROWID;
INSERT INTO "events" VALUES('d16d66b38232a0062e8e2f83ab47dbf1',1,'queued',0.0);
INSERT INTO "events" VALUES('d16d66b38232a0062e8e2f83ab47dbf1',2,'processing',0.0);
INSERT INTO "events" VALUES('d16d66b38232a0062e8e2f83ab47dbf1',3,'processing',0.5);
INSERT INTO "events" VALUES('d16d66b38232a0062e8e2f83ab47dbf1',4,'completed',1.0);
INSERT INTO "events" VALUES('f7699de948ce2131f6aa1ca8c01b217d',1,'queued',0.0);
INSERT INTO "events" VALUES('f7699de948ce2131f6aa1ca8c01b217d',2,'processing',0.0);
CREATE TABLE jobs (
        id TEXT NOT NULL UNIQUE,
        reference TEXT,
        duration REAL NOT NULL,
        progress_events INTEGER NOT NULL,
        fail INTEGER NOT NULL,
        ended INTEGER NOT NULL DEFAULT 0
    );
INSERT INTO "jobs" VALUES('d16d66b38232a0062e8e2f83ab47dbf1','done',0.0,1,0,1);
INSERT INTO "jobs" VALUES('f7699de948ce2131f6aa1ca8c01b217d','running',600000.0,1,0,0);
CREATE TABLE keys (
        credential_hash TEXT NOT NULL,
        value TEXT NOT NULL,
        body_hash TEXT NOT NULL,
        job_id TEXT NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (credential_hash, value)
    ) WITHOUT ROWID;
INSERT INTO "keys" VALUES('e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','done','a3284ed5d4b021e4742e4326a8d80c681e920a46d4ee11baa5dcf2de15976fab','d16d66b38232a0062e8e2f83ab47dbf1',1.79880623561500620839e+09);
INSERT INTO "keys" VALUES('e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','running','d9223b7349207175bb25975ecd8239c79591cc15fd3aa2ee84b9d8e8f817b81b','f7699de948ce2131f6aa1ca8c01b217d',1.79880623563942646978e+09);
CREATE INDEX unfinished_jobs ON jobs (ended) WHERE ended = 0;
CREATE INDEX keys_by_expiry ON keys (expires_at);
COMMIT;

PRAGMA application_id = 1129070914;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE checkpoints (
        job_id TEXT PRIMARY KEY,
        done INTEGER NOT NULL,
        position INTEGER,
        cause TEXT,
        attempts INTEGER
    ) WITHOUT ROWID;
INSERT INTO "checkpoints" VALUES('job2',1,2,'refused',1);
INSERT INTO "checkpoints" VALUES('job6',1,NULL,NULL,NULL);
CREATE TABLE dead_letters (
        position INTEGER PRIMARY KEY,
        job_id TEXT NOT NULL UNIQUE,
        owner TEXT
    );
INSERT INTO "dead_letters" VALUES(1,'job3','2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2');
INSERT INTO "dead_letters" VALUES(2,'job9','2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2');
CREATE TABLE events (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        PRIMARY KEY (job_id, id)
    ) WITHOUT ROWID;
INSERT INTO "events" VALUES('job1',1,'queued',0.0);
INSERT INTO "events" VALUES('job1',2,'processing',0.0);
INSERT INTO "events" VALUES('job1',3,'processing',0.5);
INSERT INTO "events" VALUES('job1',4,'completed',1.0);
INSERT INTO "events" VALUES('job2',1,'queued',0.0);
INSERT INTO "events" VALUES('job2',2,'processing',0.0);
INSERT INTO "events" VALUES('job2',3,'processing',0.333333);
INSERT INTO "events" VALUES('job2',4,'processing',0.666667);
INSERT INTO "events" VALUES('job3',1,'queued',0.0);
INSERT INTO "events" VALUES('job3',2,'processing',0.0);
INSERT INTO "events" VALUES('job3',3,'processing',0.5);
INSERT INTO "events" VALUES('job3',4,'failed',0.5);
INSERT INTO "events" VALUES('job4',1,'queued',0.0);
INSERT INTO "events" VALUES('job5',1,'queued',0.0);
INSERT INTO "events" VALUES('job5',2,'processing',0.0);
INSERT INTO "events" VALUES('job5',3,'processing',0.5);
INSERT INTO "events" VALUES('job5',4,'completed',1.0);
INSERT INTO "events" VALUES('job6',1,'queued',0.0);
INSERT INTO "events" VALUES('job6',2,'processing',0.0);
INSERT INTO "events" VALUES('job6',3,'processing',0.333333);
INSERT INTO "events" VALUES('job7',1,'queued',0.0);
INSERT INTO "events" VALUES('job7',2,'processing',0.0);
INSERT INTO "events" VALUES('job9',1,'queued',0.0);
INSERT INTO "events" VALUES('job9',2,'processing',0.0);
INSERT INTO "events" VALUES('job9',3,'processing',0.5);
INSERT INTO "events" VALUES('job9',4,'failed',0.5);
CREATE TABLE failures (
        job_id TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        reason TEXT NOT NULL,
        at REAL NOT NULL,
        newest_event INTEGER NOT NULL,
        PRIMARY KEY (job_id, attempt)
    ) WITHOUT ROWID;
INSERT INTO "failures" VALUES('job3',1,'crash',0.0,3);
INSERT INTO "failures" VALUES('job3',2,'crash',1.0,3);
INSERT INTO "failures" VALUES('job9',1,'crash',10.0,3);
INSERT INTO "failures" VALUES('job9',2,'crash',1.0,3);
CREATE TABLE jobs (
        id TEXT NOT NULL UNIQUE,
        reference TEXT,
        duration REAL NOT NULL,
        progress_events INTEGER NOT NULL,
        fail INTEGER NOT NULL,
        ended INTEGER NOT NULL DEFAULT 0
    , poison TEXT, fail_attempts INTEGER NOT NULL DEFAULT 0, external INTEGER NOT NULL DEFAULT 0, provider_id TEXT, owner TEXT, token TEXT, retry_of TEXT, ended_at REAL, cleared INTEGER NOT NULL DEFAULT 0, multi_step INTEGER NOT NULL DEFAULT 0, fail_step TEXT, backend TEXT NOT NULL DEFAULT 'pool');
INSERT INTO "jobs" VALUES('job1','done',0.0,1,0,1,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job2',NULL,0.0,0,0,NULL,'pool');
INSERT INTO "jobs" VALUES('job3','dead',0.0,1,0,1,'crash',0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job4',NULL,1.0,0,0,NULL,'pool');
INSERT INTO "jobs" VALUES('job5','external',5.0,1,0,1,NULL,0,1,'p','2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job6',NULL,0.0,0,0,NULL,'pool');
INSERT INTO "jobs" VALUES('job7','running',600.0,1,0,0,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job8',NULL,NULL,0,0,NULL,'pool');
INSERT INTO "jobs" VALUES('job9','dead',0.0,1,0,1,'crash',0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job10','job3',1.0,0,0,NULL,'pool');
INSERT INTO "jobs" VALUES('job2','half refunded',30.0,2,1,0,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job4',NULL,NULL,0,1,NULL,'pool');
INSERT INTO "jobs" VALUES('job6','charging',90.0,2,0,0,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job8',NULL,NULL,0,1,NULL,'pool');
INSERT INTO "jobs" VALUES('job4','in the outbox',5.0,10,0,0,NULL,1,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job8',NULL,NULL,0,1,'charge','bullmq');
CREATE TABLE keys (
        credential_hash TEXT NOT NULL,
        value TEXT NOT NULL,
        body_hash TEXT NOT NULL,
        job_id TEXT NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (credential_hash, value)
    ) WITHOUT ROWID;
INSERT INTO "keys" VALUES('2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','dead','882c91e5a070fa39b33d962c99a1afe7fa4283f47f504c319a8a83c0e51fbee9','job3',86400.0);
INSERT INTO "keys" VALUES('2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','done','a3284ed5d4b021e4742e4326a8d80c681e920a46d4ee11baa5dcf2de15976fab','job1',86400.0);
INSERT INTO "keys" VALUES('2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','external','922557a25cbd17feb1f4aee2e6208cb3c72d1cc8429bd909236e1b60eee175a9','job5',86400.0);
INSERT INTO "keys" VALUES('2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','running','1f09a31772f0c8658fca41c48d3f58335177e00bbd47a573dbc2d0aed9963a98','job7',86400.0);
CREATE TABLE messages (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        sender TEXT NOT NULL,
        seq INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (job_id, id),
        UNIQUE (job_id, sender, seq)
    );
INSERT INTO "messages" VALUES('job1',1,'a',1,'first');
INSERT INTO "messages" VALUES('job1',2,'a',2,'second');
CREATE TABLE queue (name TEXT NOT NULL);
INSERT INTO "queue" VALUES('chaoslab-144a63584decab5a');
CREATE TABLE webhooks (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        received_at REAL NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        for_job TEXT,
        for_provider TEXT
    );
INSERT INTO "webhooks" VALUES(1,'bridged',0.0,'processing',0.5,NULL,NULL);
INSERT INTO "webhooks" VALUES(2,'waiting',0.0,'completed',0.0,NULL,NULL);
INSERT INTO "webhooks" VALUES(3,'early',0.0,'failed',0.0,NULL,'q');
CREATE INDEX unfinished_jobs ON jobs (ended) WHERE ended = 0;
CREATE INDEX keys_by_expiry ON keys (expires_at);
CREATE INDEX jobs_by_reference ON jobs (owner, reference) WHERE owner IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_provider ON jobs (provider_id) WHERE provider_id IS NOT NULL;
CREATE UNIQUE INDEX retries ON jobs (retry_of) WHERE retry_of IS NOT NULL;
CREATE INDEX jobs_to_clear ON jobs (ended_at) WHERE ended = 1 AND cleared < 2;
CREATE INDEX dead_letters_by_owner ON dead_letters (owner);
CREATE INDEX webhooks_by_job ON webhooks (for_job) WHERE for_job IS NOT NULL;
CREATE INDEX webhooks_by_provider ON webhooks (for_provider) WHERE for_provider IS NOT NULL;
CREATE INDEX webhooks_to_clear ON webhooks (received_at) WHERE for_job IS NULL;
COMMIT;

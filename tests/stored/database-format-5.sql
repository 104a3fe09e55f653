PRAGMA application_id = 1129070914;
PRAGMA user_version = 5;
BEGIN TRANSACTION;
CREATE TABLE checkpoints (
        job_id TEXT PRIMARY KEY,
        done INTEGER NOT NULL,
        position INTEGER,
        cause TEXT,
        attempts INTEGER
    , last_attempt INTEGER NOT NULL DEFAULT 0, running_since REAL) WITHOUT ROWID;
INSERT INTO "checkpoints" VALUES('job2',1,NULL,NULL,NULL,0,NULL);
INSERT INTO "checkpoints" VALUES('job4',1,NULL,NULL,NULL,2,12.5);
CREATE TABLE dead_letters (
        position INTEGER PRIMARY KEY,
        job_id TEXT NOT NULL UNIQUE,
        owner TEXT
    );
INSERT INTO "dead_letters" VALUES(1,'job3','2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2');
CREATE TABLE events (
        job_id TEXT NOT NULL,
        id INTEGER NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        PRIMARY KEY (job_id, id)
    ) WITHOUT ROWID;
INSERT INTO "events" VALUES('job1',1,'queued',0.0);
INSERT INTO "events" VALUES('job1',2,'processing',0.0);
INSERT INTO "events" VALUES('job1',3,'processing',0.090909);
INSERT INTO "events" VALUES('job1',4,'processing',0.181818);
INSERT INTO "events" VALUES('job1',5,'processing',0.272727);
INSERT INTO "events" VALUES('job1',6,'processing',0.363636);
INSERT INTO "events" VALUES('job1',7,'processing',0.454545);
INSERT INTO "events" VALUES('job1',8,'processing',0.545455);
INSERT INTO "events" VALUES('job1',9,'processing',0.636364);
INSERT INTO "events" VALUES('job1',10,'processing',0.727273);
INSERT INTO "events" VALUES('job1',11,'processing',0.818182);
INSERT INTO "events" VALUES('job1',12,'processing',0.909091);
INSERT INTO "events" VALUES('job1',13,'completed',1.0);
INSERT INTO "events" VALUES('job2',1,'queued',0.0);
INSERT INTO "events" VALUES('job2',2,'processing',0.0);
INSERT INTO "events" VALUES('job2',3,'processing',0.333333);
INSERT INTO "events" VALUES('job3',1,'queued',0.0);
INSERT INTO "events" VALUES('job3',2,'processing',0.0);
INSERT INTO "events" VALUES('job3',3,'failed',0.0);
INSERT INTO "events" VALUES('job4',1,'queued',0.0);
INSERT INTO "events" VALUES('job5',1,'queued',0.0);
INSERT INTO "events" VALUES('job5',2,'processing',0.0);
CREATE TABLE failures (
        job_id TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        reason TEXT NOT NULL,
        at REAL NOT NULL,
        newest_event INTEGER NOT NULL,
        PRIMARY KEY (job_id, attempt)
    ) WITHOUT ROWID;
INSERT INTO "failures" VALUES('job3',1,'timeout',99.0,2);
CREATE TABLE jobs (
        id TEXT NOT NULL UNIQUE,
        reference TEXT,
        duration REAL NOT NULL,
        progress_events INTEGER NOT NULL,
        fail INTEGER NOT NULL,
        ended INTEGER NOT NULL DEFAULT 0
    , poison TEXT, fail_attempts INTEGER NOT NULL DEFAULT 0, external INTEGER NOT NULL DEFAULT 0, provider_id TEXT, owner TEXT, token TEXT, retry_of TEXT, ended_at REAL, cleared INTEGER NOT NULL DEFAULT 0, multi_step INTEGER NOT NULL DEFAULT 0, fail_step TEXT, backend TEXT NOT NULL DEFAULT 'pool', heard_at REAL);
INSERT INTO "jobs" VALUES('job1',NULL,0.0,10,0,1,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job2',NULL,0.0,0,0,NULL,'pool',NULL);
INSERT INTO "jobs" VALUES('job3',NULL,5.0,10,0,1,NULL,0,1,'late','2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job4',NULL,99.0,0,0,NULL,'pool',100.0);
INSERT INTO "jobs" VALUES('job5',NULL,5.0,10,0,0,NULL,0,1,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job6',NULL,NULL,0,0,NULL,'pool',100.0);
INSERT INTO "jobs" VALUES('job2',NULL,90.0,2,0,0,NULL,0,0,NULL,'3d30f595070e858a9573e432377bea27a7fb1a19aa298943e414d3c839d34783','job4',NULL,NULL,0,1,NULL,'pool',NULL);
INSERT INTO "jobs" VALUES('job4','placed',5.0,10,0,0,NULL,0,0,NULL,'2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','job6',NULL,NULL,0,1,NULL,'sqs',NULL);
CREATE TABLE keys (
        credential_hash TEXT NOT NULL,
        value TEXT NOT NULL,
        body_hash TEXT NOT NULL,
        job_id TEXT NOT NULL,
        expires_at REAL NOT NULL, stable INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (credential_hash, value)
    ) WITHOUT ROWID;
INSERT INTO "keys" VALUES('2fc2c0a56d8624a4337388e51a3a9f6c02382e590ed26667ce17d16567def4e2','1b4e28ba-2fa1-41d2-883f-0016d3cca427','e5437aa186c78e4c6a4282448b61c8dbcb7fd9dad49e429a86a707c88749d4eb','job1',86400.0,0);
INSERT INTO "keys" VALUES('3d30f595070e858a9573e432377bea27a7fb1a19aa298943e414d3c839d34783','1','c5525b61db6eec1db44610bf320808797ff39f39d31088080e8f10b30d4c1973','job2',86500.0,1);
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
CREATE TABLE queue (name TEXT NOT NULL);
INSERT INTO "queue" VALUES('chaoslab-bd39439c7c85d960');
CREATE TABLE webhooks (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        received_at REAL NOT NULL,
        status TEXT NOT NULL,
        progress REAL NOT NULL,
        for_job TEXT,
        for_provider TEXT
    );
INSERT INTO "webhooks" VALUES(1,'too-late',100.0,'completed',0.0,'job3',NULL);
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
CREATE INDEX keys_by_value ON keys (value, stable, expires_at);
CREATE INDEX jobs_by_silence ON jobs (heard_at) WHERE external = 1 AND ended = 0;
COMMIT;

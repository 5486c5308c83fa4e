SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.changes (
    commits bigint NOT NULL,
    change text NOT NULL,
    freed text[] NOT NULL
);
CREATE TABLE public.files (
    table_id bigint NOT NULL,
    through_seq bigint NOT NULL,
    "position" bigint NOT NULL,
    name text NOT NULL,
    row_count bigint NOT NULL,
    bytes bigint NOT NULL,
    raw_bytes bigint NOT NULL,
    checksum bigint NOT NULL,
    column_count bigint NOT NULL,
    min_key text NOT NULL,
    max_key text NOT NULL,
    times text DEFAULT 'null'::text NOT NULL,
    traits text DEFAULT '{}'::text NOT NULL
);
CREATE TABLE public.frames (
    last_seq bigint NOT NULL,
    cut boolean NOT NULL,
    objects text[] NOT NULL,
    content bytea NOT NULL
);
ALTER TABLE ONLY public.frames ALTER COLUMN content SET STORAGE EXTERNAL;
CREATE TABLE public.gaps (
    backup_seq bigint NOT NULL,
    restore_seq bigint NOT NULL
);
CREATE TABLE public.head (
    cluster text NOT NULL,
    has_store boolean NOT NULL,
    seq bigint NOT NULL,
    sort_target bigint NOT NULL,
    turn bigint,
    turn_until timestamp with time zone NOT NULL
);
CREATE TABLE public.hitherto_format (
    catalog integer,
    cluster integer
);
CREATE TABLE public.holds (
    holder text NOT NULL,
    objects text[] NOT NULL,
    until timestamp with time zone NOT NULL
);
CREATE TABLE public.iceberg_namespace_properties (
    catalog_name character varying(255) NOT NULL,
    namespace character varying(255) NOT NULL,
    property_key character varying(255) NOT NULL,
    property_value character varying(1000)
);
CREATE TABLE public.iceberg_tables (
    catalog_name character varying(255) NOT NULL,
    table_namespace character varying(255) NOT NULL,
    table_name character varying(255) NOT NULL,
    metadata_location character varying(1000),
    previous_metadata_location character varying(1000),
    iceberg_type character varying(5) DEFAULT 'TABLE'::character varying
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    leader bigint NOT NULL,
    urgent boolean NOT NULL,
    preferred bigint NOT NULL,
    queued timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    task text NOT NULL,
    worker bigint,
    attempt bigint DEFAULT 0 NOT NULL,
    objects text[] DEFAULT '{}'::text[] NOT NULL,
    result text
);
ALTER TABLE public.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.learned (
    subject text NOT NULL,
    content text NOT NULL
);
CREATE TABLE public.members (
    id bigint NOT NULL,
    name text NOT NULL,
    slots bigint NOT NULL,
    capacity double precision NOT NULL,
    live_until timestamp with time zone NOT NULL,
    held_until timestamp with time zone NOT NULL,
    commits bigint DEFAULT 0 NOT NULL,
    sorted bigint DEFAULT 0 NOT NULL,
    settled bigint DEFAULT 0 NOT NULL,
    gates bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    news text
);
CREATE VIEW public.live_members AS
 SELECT members.id,
    members.name,
    members.slots,
    members.capacity,
    members.live_until,
    members.held_until,
    members.commits,
    members.sorted,
    members.settled,
    members.gates,
    members.news
   FROM public.members
  WHERE (members.live_until > statement_timestamp());
ALTER TABLE public.members ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.members_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.pipeline (
    leader bigint,
    wanted_by bigint,
    paused boolean NOT NULL
);
CREATE TABLE public.progress (
    commits bigint NOT NULL,
    sorted bigint NOT NULL,
    closed_at bigint NOT NULL
);
CREATE TABLE public.publications (
    namespace text NOT NULL,
    holder text NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE public.runs (
    table_id bigint NOT NULL,
    after_seq bigint NOT NULL,
    through_seq bigint NOT NULL,
    stage text NOT NULL,
    level bigint NOT NULL,
    since_us bigint NOT NULL,
    sort_order text NOT NULL,
    expiries text DEFAULT 'null'::text NOT NULL
);
CREATE TABLE public.tables (
    id bigint NOT NULL,
    version bigint NOT NULL,
    definition text NOT NULL
);
INSERT INTO public.changes VALUES (10, '{"Sorted":0,"Remove":[{"Table":-2,"After":6,"Through":11,"Stage":"","Level":0,"Since":"0001-01-01T00:00:00Z","Order":null,"Files":null,"Expiries":null}],"Add":[{"Table":-2,"After":6,"Through":11,"Stage":"merged","Level":1,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t-2_w3q4csergzpa3v2d.parquet","Rows":1,"Bytes":1532,"RawBytes":107,"Checksum":1385376311,"Columns":9,"Min":[{"type":2,"word":7}],"Max":[{"type":2,"word":7}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null}]}', '{tables/t-2_z44njl6ajzbzanch.parquet}');
INSERT INTO public.changes VALUES (13, '{"Sorted":0,"Remove":[{"Table":3,"After":6,"Through":11,"Stage":"","Level":0,"Since":"0001-01-01T00:00:00Z","Order":null,"Files":null,"Expiries":null}],"Add":[{"Table":3,"After":6,"Through":11,"Stage":"merged","Level":1,"Since":"2006-03-15T20:41:00Z","Order":[0],"Files":[{"Name":"t3_pie542i6jqw77hii.parquet","Rows":1,"Bytes":651,"RawBytes":36,"Checksum":914272371,"Columns":3,"Min":[{"type":4,"bytes":"Zg=="}],"Max":[{"type":4,"bytes":"Zg=="}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null}]}', '{tables/t3_vkhryseqigffz2ol.parquet}');
INSERT INTO public.changes VALUES (14, '{"Sorted":12,"Remove":null,"Add":[{"Table":-2,"After":11,"Through":12,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t-2_wgr7iyl5oapynein.parquet","Rows":1,"Bytes":1532,"RawBytes":107,"Checksum":744675500,"Columns":9,"Min":[{"type":2,"word":12}],"Max":[{"type":2,"word":12}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":-1,"After":11,"Through":12,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[0,1],"Files":[{"Name":"t-1_nbb7qylzzu5vqk3g.parquet","Rows":1,"Bytes":1844,"RawBytes":114,"Checksum":2298867362,"Columns":13,"Min":[{"type":4,"bytes":"bTI="},{"type":4}],"Max":[{"type":4,"bytes":"bTI="},{"type":4}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":1,"After":11,"Through":12,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[1,0],"Files":[{"Name":"t1_r3cr4trfhcl6izyg.parquet","Rows":3,"Bytes":1104,"RawBytes":195,"Checksum":3416571422,"Columns":6,"Min":[{"type":2,"word":2},{"type":4,"bytes":"bTI="}],"Max":[{"type":2,"word":12},{"type":4,"bytes":"bTI="}],"Times":null,"Traits":{}}],"Expiries":null},{"Table":2,"After":11,"Through":12,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t2_suo43is7dqbcwn7f.parquet","Rows":1,"Bytes":565,"RawBytes":32,"Checksum":2411828845,"Columns":2,"Min":[{"type":2,"word":12}],"Max":[{"type":2,"word":12}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":3,"After":11,"Through":12,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[0],"Files":[{"Name":"t3_3rfnyameagaligk7.parquet","Rows":1,"Bytes":651,"RawBytes":36,"Checksum":3403590992,"Columns":3,"Min":[{"type":4,"bytes":"Zg=="}],"Max":[{"type":4,"bytes":"Zg=="}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null}]}', '{}');
INSERT INTO public.changes VALUES (11, '{"Sorted":0,"Remove":[{"Table":1,"After":6,"Through":11,"Stage":"","Level":0,"Since":"0001-01-01T00:00:00Z","Order":null,"Files":null,"Expiries":null}],"Add":[{"Table":1,"After":6,"Through":11,"Stage":"merged","Level":1,"Since":"2006-03-15T20:41:00Z","Order":[1,0],"Files":[{"Name":"t1_qud2bjttpvtpvx5j.parquet","Rows":3,"Bytes":1100,"RawBytes":195,"Checksum":2562067145,"Columns":6,"Min":[{"type":2,"word":1},{"type":4,"bytes":"bTI="}],"Max":[{"type":2,"word":11},{"type":4,"bytes":"bTI="}],"Times":null,"Traits":{}}],"Expiries":null}]}', '{tables/t1_jzeu7y5szggomxu7.parquet}');
INSERT INTO public.changes VALUES (12, '{"Sorted":0,"Remove":[{"Table":2,"After":6,"Through":11,"Stage":"","Level":0,"Since":"0001-01-01T00:00:00Z","Order":null,"Files":null,"Expiries":null}],"Add":[{"Table":2,"After":6,"Through":11,"Stage":"merged","Level":1,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t2_eytm3fym4jndq6bu.parquet","Rows":1,"Bytes":564,"RawBytes":32,"Checksum":1074653893,"Columns":2,"Min":[{"type":2,"word":7}],"Max":[{"type":2,"word":7}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null}]}', '{tables/t2_pdlgjablyse4pgfm.parquet}');
INSERT INTO public.changes VALUES (15, '{"Sorted":21,"Remove":null,"Add":[{"Table":-2,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t-2_xz23vrtxt5fnlk63.parquet","Rows":1,"Bytes":1532,"RawBytes":107,"Checksum":3099324750,"Columns":9,"Min":[{"type":2,"word":13}],"Max":[{"type":2,"word":13}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":-1,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[0,1],"Files":[{"Name":"t-1_mrdumtay5ckzqu7c.parquet","Rows":4,"Bytes":2275,"RawBytes":471,"Checksum":58929849,"Columns":13,"Min":[{"type":4,"bytes":"bTE="},{"type":4}],"Max":[{"type":4,"bytes":"bTQ="},{"type":4}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":1,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[1,0],"Files":[{"Name":"t1_5wlor7i7k66q43h3.parquet","Rows":3,"Bytes":1104,"RawBytes":195,"Checksum":3614647298,"Columns":6,"Min":[{"type":2,"word":3},{"type":4,"bytes":"bTI="}],"Max":[{"type":2,"word":13},{"type":4,"bytes":"bTI="}],"Times":null,"Traits":{}}],"Expiries":null},{"Table":2,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t2_pa6yxjrsiyfypkq4.parquet","Rows":1,"Bytes":571,"RawBytes":34,"Checksum":3950760608,"Columns":2,"Min":[{"type":2,"word":13}],"Max":[{"type":2,"word":13}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":3,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[0],"Files":[{"Name":"t3_imqnz7o54xj5lf2c.parquet","Rows":2,"Bytes":728,"RawBytes":71,"Checksum":2462593113,"Columns":3,"Min":[{"type":4,"bytes":"Zg=="}],"Max":[{"type":4,"bytes":"Zw=="}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":14,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t14_eic6kzuhrfynuoli.parquet","Rows":1,"Bytes":444,"RawBytes":24,"Checksum":3931920403,"Columns":1,"Min":[{"type":2,"word":15}],"Max":[{"type":2,"word":15}],"Times":null,"Traits":{"no_deletes":true}}],"Expiries":null},{"Table":18,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[0],"Files":[{"Name":"t18_cyocopccigcu2rel.parquet","Rows":3,"Bytes":848,"RawBytes":110,"Checksum":3813941335,"Columns":2,"Min":[{"type":4,"bytes":"L2E="}],"Max":[{"type":4,"bytes":"L2Fi"}],"Times":null,"Traits":{"no_deletes":true,"index":"1 1 15.0.0 15.0.0 15.0.0"}}],"Expiries":null},{"Table":20,"After":12,"Through":21,"Stage":"sorted","Level":0,"Since":"2006-03-15T20:41:00Z","Order":[-1],"Files":[{"Name":"t20_o34ka3orsxyrsg62.parquet","Rows":2,"Bytes":521,"RawBytes":48,"Checksum":1126635269,"Columns":1,"Min":[{"type":2,"word":21}],"Max":[{"type":2,"word":21}],"Times":{"column":0,"least":1141171200000000,"greatest":1142380800000000,"nulls":false},"Traits":{"no_deletes":true}}],"Expiries":null}]}', '{}');
INSERT INTO public.files VALUES (-1, 6, 0, 't-1_wkk7eq3yc56nbsiu.parquet', 1, 1844, 114, 951794641, 13, '[{"type":4,"bytes":"bTI="},{"type":4}]', '[{"type":4,"bytes":"bTI="},{"type":4}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-2, 6, 0, 't-2_cvli3qndoi7dru5m.parquet', 1, 1532, 107, 3326739413, 9, '[{"type":2,"word":6}]', '[{"type":2,"word":6}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (1, 6, 0, 't1_vwrm6h2nod4irgsu.parquet', 2, 1100, 133, 945498954, 6, '[{"type":2},{"type":4,"bytes":"bTI="}]', '[{"type":2,"word":10},{"type":4,"bytes":"bTI="}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (2, 6, 0, 't2_77ub4yhnqkcv7lw6.parquet', 1, 574, 35, 2297865986, 2, '[{"type":2,"word":6}]', '[{"type":2,"word":6}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (3, 6, 0, 't3_45kgtkfk7isu3yjp.parquet', 1, 552, 27, 195380420, 2, '[{"type":4,"bytes":"Zg=="}]', '[{"type":4,"bytes":"Zg=="}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-1, 11, 0, 't-1_tv2c5t5vba424agc.parquet', 5, 2269, 590, 1474438782, 13, '[{"type":4,"bytes":"bTE="},{"type":4}]', '[{"type":4,"bytes":"bTQ="},{"type":4}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-2, 11, 0, 't-2_w3q4csergzpa3v2d.parquet', 1, 1532, 107, 1385376311, 9, '[{"type":2,"word":7}]', '[{"type":2,"word":7}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (1, 11, 0, 't1_qud2bjttpvtpvx5j.parquet', 3, 1100, 195, 2562067145, 6, '[{"type":2,"word":1},{"type":4,"bytes":"bTI="}]', '[{"type":2,"word":11},{"type":4,"bytes":"bTI="}]', 'null', '{}');
INSERT INTO public.files VALUES (2, 11, 0, 't2_eytm3fym4jndq6bu.parquet', 1, 564, 32, 1074653893, 2, '[{"type":2,"word":7}]', '[{"type":2,"word":7}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (3, 11, 0, 't3_pie542i6jqw77hii.parquet', 1, 651, 36, 914272371, 3, '[{"type":4,"bytes":"Zg=="}]', '[{"type":4,"bytes":"Zg=="}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-2, 12, 0, 't-2_wgr7iyl5oapynein.parquet', 1, 1532, 107, 744675500, 9, '[{"type":2,"word":12}]', '[{"type":2,"word":12}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-1, 12, 0, 't-1_nbb7qylzzu5vqk3g.parquet', 1, 1844, 114, 2298867362, 13, '[{"type":4,"bytes":"bTI="},{"type":4}]', '[{"type":4,"bytes":"bTI="},{"type":4}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (1, 12, 0, 't1_r3cr4trfhcl6izyg.parquet', 3, 1104, 195, 3416571422, 6, '[{"type":2,"word":2},{"type":4,"bytes":"bTI="}]', '[{"type":2,"word":12},{"type":4,"bytes":"bTI="}]', 'null', '{}');
INSERT INTO public.files VALUES (2, 12, 0, 't2_suo43is7dqbcwn7f.parquet', 1, 565, 32, 2411828845, 2, '[{"type":2,"word":12}]', '[{"type":2,"word":12}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (3, 12, 0, 't3_3rfnyameagaligk7.parquet', 1, 651, 36, 3403590992, 3, '[{"type":4,"bytes":"Zg=="}]', '[{"type":4,"bytes":"Zg=="}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-2, 21, 0, 't-2_xz23vrtxt5fnlk63.parquet', 1, 1532, 107, 3099324750, 9, '[{"type":2,"word":13}]', '[{"type":2,"word":13}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (-1, 21, 0, 't-1_mrdumtay5ckzqu7c.parquet', 4, 2275, 471, 58929849, 13, '[{"type":4,"bytes":"bTE="},{"type":4}]', '[{"type":4,"bytes":"bTQ="},{"type":4}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (1, 21, 0, 't1_5wlor7i7k66q43h3.parquet', 3, 1104, 195, 3614647298, 6, '[{"type":2,"word":3},{"type":4,"bytes":"bTI="}]', '[{"type":2,"word":13},{"type":4,"bytes":"bTI="}]', 'null', '{}');
INSERT INTO public.files VALUES (2, 21, 0, 't2_pa6yxjrsiyfypkq4.parquet', 1, 571, 34, 3950760608, 2, '[{"type":2,"word":13}]', '[{"type":2,"word":13}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (3, 21, 0, 't3_imqnz7o54xj5lf2c.parquet', 2, 728, 71, 2462593113, 3, '[{"type":4,"bytes":"Zg=="}]', '[{"type":4,"bytes":"Zw=="}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (14, 21, 0, 't14_eic6kzuhrfynuoli.parquet', 1, 444, 24, 3931920403, 1, '[{"type":2,"word":15}]', '[{"type":2,"word":15}]', 'null', '{"no_deletes":true}');
INSERT INTO public.files VALUES (18, 21, 0, 't18_cyocopccigcu2rel.parquet', 3, 848, 110, 3813941335, 2, '[{"type":4,"bytes":"L2E="}]', '[{"type":4,"bytes":"L2Fi"}]', 'null', '{"no_deletes":true,"index":"1 1 15.0.0 15.0.0 15.0.0"}');
INSERT INTO public.files VALUES (20, 21, 0, 't20_o34ka3orsxyrsg62.parquet', 2, 521, 48, 1126635269, 1, '[{"type":2,"word":21}]', '[{"type":2,"word":21}]', '{"column":0,"least":1141171200000000,"greatest":1142380800000000,"nulls":false}', '{"no_deletes":true}');
INSERT INTO public.frames VALUES (12, true, '{log/1-3}', '\x340c0180bc8dffd2c38704000005020363d6939d5a04011388b98fcc0a0601128bf893d205030152e4fc93bc0e010144d2c795f80c0114010d0400026d32040000050084c09f8beac18704050080bc8dffd2c38704020004020101000201010002010100020101000201010002010100040101000401010001000097412a36');
INSERT INTO public.frames VALUES (13, true, '{log/1-4}', '\x350d0180bc8dffd2c38704000005020363d4eef6e902040115fcb2fe87050601128bf893d205030152e4fc93bc0e010144d3ddf2b30f0114010d0400026d32040000050086c09f8beac18704050080bc8dffd2c387040200040201010002010100020101000201010002010100020101000401010004010100010000762ed8af');
INSERT INTO public.frames VALUES (14, false, '{}', '\x320e0180bc8dffd2c387041c25435245415445205441424c4520227265666572656e6365222028226b2220424947494e5429000000d2aee02b');
INSERT INTO public.frames VALUES (15, false, '{}', '\x150f0180bc8dffd2c387040000011c010fd6dfe7e6060000010102008180808080808020010000c1d47e70');
INSERT INTO public.frames VALUES (16, false, '{}', '\x1d100180bc8dffd2c38704000002060111e9e4bbf00f010272ce859ffa0200000103040001670400026d3102000e010000020d040002026d316d31040000056167656e74050080bc8dffd2c38704000502000180bc8dffd2c38704ffbb8dffd2c387040202000104030201010080909de91a0201010004020101002002010100a3ddbbf2e693f187990102010100020201010000040101000004020101000001000000df7382a8');
INSERT INTO public.frames VALUES (17, false, '{}', '\x15110180bc8dffd2c38704000001010138e1d7dc81050000010d0400026d340400000501010005010100020006020101000201010002010100020101000201010002010100040101000401010001000003676802');
INSERT INTO public.frames VALUES (18, false, '{}', '\x76120180bc8dffd2c387042469435245415445205441424c452022746578747322202822706174682220544558542c2022626f64792220544558542c205052494d415259204b4559202822706174682229292057495448202874726565203d202770617468272c2074657874203d2027626f64792729000000b312a7ff');
INSERT INTO public.frames VALUES (19, false, '{}', '\x15130180bc8dffd2c38704000001240337f2d8e7df0f0000030204000204032f612f612f622f61620400090a0a6469736b2066756c6c72656164206572726f726572726f7220726561640100000000a27e9fc4');
INSERT INTO public.frames VALUES (20, false, '{}', '\x55140180bc8dffd2c387042848435245415445205441424c452022726563656e742220282274222054494d455354414d50545a292057495448202874696d65203d202774272c2072657461696e203d2027316427290000009e21fbb4');
INSERT INTO public.frames VALUES (21, false, '{}', '\x15150180bc8dffd2c38704000001280216bcaca1bc0d00000201050080808880f4f886048080ba9cb4460100000038bc68e2');
INSERT INTO public.frames VALUES (22, true, '{}', '\x15160180bc8dffd2c38704270080bcd2a1cfbe870400000047b5c098');
INSERT INTO public.frames VALUES (23, false, '{}', '\x15170180bc8dffd2c38704000001090130eacd8bef0d000001040400017604001b53454c45435420636f756e74282a292046524f4d20726563656e74040001350400023073010000bd183166');
INSERT INTO public.frames VALUES (24, false, '{}', '\x15180180bc8dffd2c387040000010b0123aba5dcc10f000001050400016704000a46524f4d207465787473040002307304000231730200000100003c140a8c');
INSERT INTO public.frames VALUES (25, false, '{log/1-5}', '\x15190180bc8dffd2c387040000010f0167cecfb6e50c0114838b0a56');
INSERT INTO public.frames VALUES (26, false, '{}', '\x321a0180bc8dffd2c387043425435245415445205441424c4520227365637265742220282273656372657422205445585429000000dfe2b9d3');
INSERT INTO public.frames VALUES (27, false, '{}', '\x141b0180bc8dffd2c3870400000134012bc2d4b65a00000101040023686974686572746f5f4f474f32373758474e4649574132324d33425943354c464944340100003fc3584a');
INSERT INTO public.head VALUES ('9758beaa-6adf-43ef-a521-c671f32871b5', true, 27, 21, NULL, '-infinity');
INSERT INTO public.hitherto_format VALUES (4, 1);
INSERT INTO public.learned VALUES ('habits', '{"Version":1,"Habits":[{"SQL":"SELECT count(*) FROM recent","Tables":["recent"],"Shape":17216274770976238578,"MaxStaleness":0,"TargetLatency":0,"Runs":2,"Gap":0,"Recent":{"Sum":2,"First":"2006-03-15T20:41:00Z","Last":"2006-03-15T20:41:00Z"}},{"SQL":"FROM texts","Tables":["texts"],"Shape":3932449373563531328,"MaxStaleness":0,"TargetLatency":1000000000,"Runs":2,"Gap":0,"Recent":{"Sum":2,"First":"2006-03-15T20:41:00Z","Last":"2006-03-15T20:41:00Z"}}]}');
INSERT INTO public.learned VALUES ('models', '{"version":1,"queries":[{"key":17216274770976238578,"fit":{"log":[1.3178006,0.012397087,0.000026448271,0,0,0,0,0,0],"covariance":[[0.0223355,-0.0043118014,-0.000009198987,0,0,0,0,0,0],[-0.0043118014,0.24996024,-8.481337e-8,0,0,0,0,0,0],[-0.000009198987,-8.481337e-8,9,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,1,0,0,0,0],[0,0,0,0,0,1,0,0,0],[0,0,0,0,0,0,1.44,0,0],[0,0,0,0,0,0,0,1,0],[0,0,0,0,0,0,0,0,0.49]],"overrun":0,"runs":2,"streak":0}},{"key":3932449373563531328,"fit":{"log":[1.0699128,0.017246626,0.00005540277,0.8816267,0,0,0.00029422654,0,0],"covariance":[[0.2100673,-0.0033280086,-0.000010598832,-0.21711297,0,0,-0.00005654062,0,0],[-0.0033280086,0.24996044,-1.260053e-7,-0.0025811698,0,0,-6.7218895e-7,0,0],[-0.000010598832,-1.260053e-7,9,-0.000008220347,0,0,-2.140745e-9,0,0],[-0.21711297,-0.0025811698,-0.000008220347,0.32160938,0,0,-0.00004385233,0,0],[0,0,0,0,1,0,0,0,0],[0,0,0,0,0,1,0,0,0],[-0.00005654062,-6.7218895e-7,-2.140745e-9,-0.00004385233,0,0,1.44,0,0],[0,0,0,0,0,0,0,1,0],[0,0,0,0,0,0,0,0,0.49]],"overrun":0,"runs":2,"streak":0}},{"key":10978937641851194223,"fit":{"log":[1.3571401,0.017039154,0.00003630126,0,0,0,0,0,0],"covariance":[[0.022304863,-0.004165361,-0.00000884545,0,0,0,0,0,0],[-0.004165361,0.2499629,-7.877887e-8,0,0,0,0,0,0],[-0.00000884545,-7.877887e-8,9,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,1,0,0,0,0],[0,0,0,0,0,1,0,0,0],[0,0,0,0,0,0,1.44,0,0],[0,0,0,0,0,0,0,1,0],[0,0,0,0,0,0,0,0,0.49]],"overrun":0,"runs":2,"streak":0}},{"key":16573674108407990591,"fit":{"log":[1.2188506,0.012781362,0.000013828814,0.81120574,0,0,0.00007267396,0.000015139522,0.00009496279],"covariance":[[0.1743823,-0.0032761279,-0.0000034929687,-0.20551373,0,0,-0.000018630262,-0.0000038810795,-0.00002434409],[-0.0032761279,0.249966,-3.6257195e-8,-0.002133243,0,0,-1.9338309e-7,-4.0285805e-8,-2.526929e-7],[-0.0000034929687,-3.6257195e-8,9,-0.0000022744384,0,0,-2.0618275e-10,-4.2952246e-11,-2.6941818e-10],[-0.20551373,-0.002133243,-0.0000022744384,0.35618022,0,0,-0.000012131052,-0.0000025271559,-0.000015851598],[0,0,0,0,1,0,0,0,0],[0,0,0,0,0,1,0,0,0],[-0.000018630262,-1.9338309e-7,-2.0618275e-10,-0.000012131052,0,0,1.44,-2.2909213e-10,-1.4369815e-9],[-0.0000038810795,-4.0285805e-8,-4.2952246e-11,-0.0000025271559,0,0,-2.2909213e-10,1,-2.993538e-10],[-0.00002434409,-2.526929e-7,-2.6941818e-10,-0.000015851598,0,0,-1.4369815e-9,-2.993538e-10,0.49]],"overrun":0,"runs":1,"streak":0}},{"key":2055754845914478403,"fit":{"log":[0.7729965,0.012358074,0.000013319975,0.6350608,0,0,0.000070307186,0.000014646509,0.0000669869],"covariance":[[0.22183394,-0.0042759725,-0.0000045612674,-0.219442,0,0,-0.000024328141,-0.00000506808,-0.000023179235],[-0.0042759725,0.24993181,-7.2730515e-8,-0.0034990557,0,0,-3.879181e-7,-8.081176e-8,-3.6959852e-7],[-0.0000045612674,-7.2730515e-8,9,-0.0000037325142,0,0,-4.1380016e-10,-8.620356e-11,-3.9425826e-10],[-0.219442,-0.0034990557,-0.0000037325142,0.31042922,0,0,-0.000019907873,-0.000004147242,-0.000018967716],[0,0,0,0,1,0,0,0,0],[0,0,0,0,0,1,0,0,0],[-0.000024328141,-3.879181e-7,-4.1380016e-10,-0.000019907873,0,0,1.44,-4.597784e-10,-2.1028304e-9],[-0.00000506808,-8.081176e-8,-8.620356e-11,-0.000004147242,0,0,-4.597784e-10,1,-4.380652e-10],[-0.000023179235,-3.6959852e-7,-3.9425826e-10,-0.000018967716,0,0,-2.1028304e-9,-4.380652e-10,0.49]],"overrun":0,"runs":1,"streak":0}}],"steps":[{"key":{"kind":"sort","table":4,"worker":"local"},"fit":{"log":[0.252823,0,0.0000015712241,0,0,0,0,0,0],"covariance":[[0.02200514,0,-0.0000060763728,0,0,0,0,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.0000060763728,0,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":-1,"worker":"local"},"fit":{"log":[1.6861725,0.009682928,0.000035690424,0,0,0,0,0,0],"covariance":[[0.022575796,-0.005600093,-0.000020644886,0,0,0,0,0,0],[-0.005600093,0.4899679,-1.1828362e-7,0,0,0,0,0,0],[-0.000020644886,-1.1828362e-7,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":-2,"worker":"local"},"fit":{"log":[1.8572524,0.00898519,0.000031105894,0,0,0,0,0,0],"covariance":[[0.022476792,-0.0047168126,-0.000016332191,0,0,0,0,0,0],[-0.0047168126,0.48997724,-7.880722e-8,0,0,0,0,0,0],[-0.000016332191,-7.880722e-8,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":1,"worker":"local"},"fit":{"log":[1.1909134,0.0112293605,0.000070697635,0,0,0,0,0,0],"covariance":[[0.023014486,-0.0091986675,-0.000057919042,0,0,0,0,0,0],[-0.0091986675,0.4899134,-5.453284e-7,0,0,0,0,0,0],[-0.000057919042,-5.453284e-7,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":2,"worker":"local"},"fit":{"log":[1.1728544,0.011260625,0.000012723542,0,0,0,0,0,0],"covariance":[[0.023034096,-0.009366372,-0.000010584313,0,0,0,0,0,0],[-0.009366372,0.48991022,-1.01473965e-7,0,0,0,0,0,0],[-0.000010584313,-1.01473965e-7,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":3,"worker":"local"},"fit":{"log":[1.7229939,0.009535983,0.0000083256655,0,0,0,0,0,0],"covariance":[[0.022552073,-0.0053970087,-0.00000471282,0,0,0,0,0,0],[-0.0053970087,0.4899702,-2.6021981e-8,0,0,0,0,0,0],[-0.00000471282,-2.6021981e-8,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"fold","table":4,"worker":"local"},"fit":{"log":[1.6400374,0.009863561,0.000007652387,0,0,0,0,0,0],"covariance":[[0.02260536,-0.0058653457,-0.0000045512115,0,0,0,0,0,0],[-0.0058653457,0.4899648,-2.731182e-8,0,0,0,0,0,0],[-0.0000045512115,-2.731182e-8,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"merge","table":-1,"worker":"local"},"fit":{"log":[1.2343286,0.011144099,0.0002112488,0,0,0,0,0,0],"covariance":[[0.022969186,-0.008807572,-0.0001669759,0,0,0,0,0,0],[-0.008807572,0.48992062,-0.000001505226,0,0,0,0,0,0],[-0.0001669759,-0.000001505226,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"merge","table":-2,"worker":"local"},"fit":{"log":[1.3650701,0.010812919,0.000037367714,0,0,0,0,0,0],"covariance":[[0.022827625,-0.0077268863,-0.000026706326,0,0,0,0,0,0],[-0.0077268863,0.4899389,-2.1117744e-7,0,0,0,0,0,0],[-0.000026706326,-2.1117744e-7,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"merge","table":1,"worker":"local"},"fit":{"log":[1.6012334,0.01001195,0.00006310556,0,0,0,0,0,0],"covariance":[[0.022633731,-0.006098108,-0.000038442537,0,0,0,0,0,0],[-0.006098108,0.48996195,-2.3985555e-7,0,0,0,0,0,0],[-0.000038442537,-2.3985555e-7,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"merge","table":2,"worker":"local"},"fit":{"log":[2.270447,0.0072655873,0.000007534424,0,0,0,0,0,0],"covariance":[[0.022305608,-0.0031159527,-0.0000032320881,0,0,0,0,0,0],[-0.0031159527,0.4899901,-1.0300799e-8,0,0,0,0,0,0],[-0.0000032320881,-1.0300799e-8,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"merge","table":3,"worker":"local"},"fit":{"log":[1.7796934,0.009305786,0.000010835356,0,0,0,0,0,0],"covariance":[[0.022518575,-0.00509856,-0.00000593765,0,0,0,0,0,0],[-0.00509856,0.48997343,-3.0970885e-8,0,0,0,0,0,0],[-0.00000593765,-3.0970885e-8,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"sort","table":-2,"worker":"local"},"fit":{"log":[-0.087297715,0,-0.00016426202,0,0,0,-0.008448515,0,0],"covariance":[[0.008386606,0,-0.00008147977,0,0,0,0.0002743483,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.00008147977,0,1,0,0,0,-4.341471e-7,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0.0002743483,0,-4.341471e-7,0,0,0,0.04177718,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":4,"streak":0}},{"key":{"kind":"sort","table":-1,"worker":"local"},"fit":{"log":[0.33153206,0,-0.007114162,0,0,0,-0.0097354045,0,0],"covariance":[[0.00838715,0,0.00044425036,0,0,0,0.00027433218,0,0],[0,0.49,0,0,0,0,0,0,0],[0.00044425036,0,1.0017731,0,0,0,-0.000010052425,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0.00027433218,0,-0.000010052425,0,0,0,0.04177718,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":4,"streak":-2}},{"key":{"kind":"sort","table":1,"worker":"local"},"fit":{"log":[0.2775492,0,-0.00007428776,0,0,0,0.0028095485,0,0],"covariance":[[0.008386472,0,-0.00007345461,0,0,0,0.00027433946,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.00007345461,0,1,0,0,0,1.7265874e-7,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0.00027433946,0,1.7265874e-7,0,0,0,0.04177718,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0.032542326,"runs":4,"streak":-1}},{"key":{"kind":"sort","table":2,"worker":"local"},"fit":{"log":[0.047697105,0,-0.00001584972,0,0,0,0.0062247096,0,0],"covariance":[[0.008385664,0,-0.000019919618,0,0,0,0.00027433824,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.000019919618,0,1,0,0,0,4.074205e-8,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0.00027433824,0,4.074205e-8,0,0,0,0.04177718,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0.004523189,"runs":4,"streak":0}},{"key":{"kind":"sort","table":3,"worker":"local"},"fit":{"log":[-0.1306586,0,0.0001447392,0,0,0,0.002138409,0,0],"covariance":[[0.0083857905,0,-0.000027325259,0,0,0,0.00027434446,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.000027325259,0,1,0,0,0,-3.6192694e-7,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0.00027434446,0,-3.6192694e-7,0,0,0,0.04177718,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0.014747203,"runs":4,"streak":1}},{"key":{"kind":"sort","table":14,"worker":"local"},"fit":{"log":[-0.311089,0,-0.000006366856,0,0,0,0,0,0],"covariance":[[0.022005796,0,-0.00002002204,0,0,0,0,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.00002002204,0,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"sort","table":18,"worker":"local"},"fit":{"log":[0.24813998,0,0.00001065188,0,0,0,0,0,0],"covariance":[[0.02200675,0,-0.000041971438,0,0,0,0,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.000041971438,0,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"sort","table":20,"worker":"local"},"fit":{"log":[-0.56240755,0,-0.000021699252,0,0,0,0,0,0],"covariance":[[0.022006571,0,-0.000037753944,0,0,0,0,0,0],[0,0.49,0,0,0,0,0,0,0],[-0.000037753944,0,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[0,0,0,0,0,0,0.04,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0,"runs":1,"streak":0}},{"key":{"kind":"sort","table":0,"worker":"local"},"fit":{"log":[1.3043395,0.08297024,0,0,0,0,0.07534071,0,0],"covariance":[[0.069335334,-0.046135984,0,0,0,0,-0.0351915,0,0],[-0.046135984,0.48624942,0,0,0,0,-0.0033928365,0,0],[0,0,1,0,0,0,0,0,0],[0,0,0,0.49,0,0,0,0,0],[0,0,0,0,0.25,0,0,0,0],[0,0,0,0,0,0.25,0,0,0],[-0.0351915,-0.0033928365,0,0,0,0,0.039184414,0,0],[0,0,0,0,0,0,0,0.49,0],[0,0,0,0,0,0,0,0,0]],"overrun":0.00026260898,"runs":4,"streak":0}}]}');
INSERT INTO public.pipeline VALUES (1, NULL, false);
INSERT INTO public.progress VALUES (15, 21, 0);
INSERT INTO public.runs VALUES (-1, 0, 6, 'authority', 0, 1142455260000000, '[0,1]', 'null');
INSERT INTO public.runs VALUES (-2, 0, 6, 'authority', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (1, 0, 6, 'authority', 0, 1142455260000000, '[1,0]', 'null');
INSERT INTO public.runs VALUES (2, 0, 6, 'authority', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (3, 0, 6, 'authority', 0, 1142455260000000, '[0]', 'null');
INSERT INTO public.runs VALUES (-1, 6, 11, 'merged', 1, 1142455260000000, '[0,1]', 'null');
INSERT INTO public.runs VALUES (-2, 6, 11, 'merged', 1, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (1, 6, 11, 'merged', 1, 1142455260000000, '[1,0]', 'null');
INSERT INTO public.runs VALUES (2, 6, 11, 'merged', 1, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (3, 6, 11, 'merged', 1, 1142455260000000, '[0]', 'null');
INSERT INTO public.runs VALUES (-2, 11, 12, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (-1, 11, 12, 'sorted', 0, 1142455260000000, '[0,1]', 'null');
INSERT INTO public.runs VALUES (1, 11, 12, 'sorted', 0, 1142455260000000, '[1,0]', 'null');
INSERT INTO public.runs VALUES (2, 11, 12, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (3, 11, 12, 'sorted', 0, 1142455260000000, '[0]', 'null');
INSERT INTO public.runs VALUES (-2, 12, 21, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (-1, 12, 21, 'sorted', 0, 1142455260000000, '[0,1]', 'null');
INSERT INTO public.runs VALUES (1, 12, 21, 'sorted', 0, 1142455260000000, '[1,0]', 'null');
INSERT INTO public.runs VALUES (2, 12, 21, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (3, 12, 21, 'sorted', 0, 1142455260000000, '[0]', 'null');
INSERT INTO public.runs VALUES (14, 12, 21, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.runs VALUES (18, 12, 21, 'sorted', 0, 1142455260000000, '[0]', 'null');
INSERT INTO public.runs VALUES (20, 12, 21, 'sorted', 0, 1142455260000000, '[-1]', 'null');
INSERT INTO public.tables VALUES (1, 1, 'CREATE TABLE "owned" ("host" TEXT, "k" BIGINT, "b" BOOLEAN, "f" DOUBLE, "ts" TIMESTAMPTZ, "_extra" JSON, PRIMARY KEY ("host", "k"), CHECK ("f" > 0 OR "f" IS NULL)) WITH (source = ''host'', sources = ''m%'', time = ''ts'', order = ''"k", "host"'')');
INSERT INTO public.tables VALUES (2, 2, 'CREATE TABLE "a log" ("host" TEXT, "é" TEXT NOT NULL) WITH (source = ''host'')');
INSERT INTO public.tables VALUES (3, 8, 'CREATE TABLE "shared" ("file" TEXT, "host" TEXT, "size" BIGINT, PRIMARY KEY ("file")) WITH (source = ''host'')');
INSERT INTO public.tables VALUES (14, 14, 'CREATE TABLE "reference" ("k" BIGINT)');
INSERT INTO public.tables VALUES (18, 18, 'CREATE TABLE "texts" ("path" TEXT, "body" TEXT, PRIMARY KEY ("path")) WITH (tree = ''path'', text = ''body'')');
INSERT INTO public.tables VALUES (20, 20, 'CREATE TABLE "recent" ("t" TIMESTAMPTZ) WITH (time = ''t'', retain = ''1d'')');
SELECT pg_catalog.setval('public.jobs_id_seq', 35, true);
SELECT pg_catalog.setval('public.members_id_seq', 1, true);
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (commits);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (table_id, through_seq, "position");
ALTER TABLE ONLY public.frames
    ADD CONSTRAINT frames_pkey PRIMARY KEY (last_seq);
ALTER TABLE ONLY public.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (restore_seq);
ALTER TABLE ONLY public.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (holder);
ALTER TABLE ONLY public.iceberg_namespace_properties
    ADD CONSTRAINT iceberg_namespace_properties_pkey PRIMARY KEY (catalog_name, namespace, property_key);
ALTER TABLE ONLY public.iceberg_tables
    ADD CONSTRAINT iceberg_tables_pkey PRIMARY KEY (catalog_name, table_namespace, table_name);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.learned
    ADD CONSTRAINT learned_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.publications
    ADD CONSTRAINT publications_pkey PRIMARY KEY (namespace);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (table_id, through_seq);
ALTER TABLE ONLY public.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_table_id_through_seq_fkey FOREIGN KEY (table_id, through_seq) REFERENCES public.runs(table_id, through_seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_leader_fkey FOREIGN KEY (leader) REFERENCES public.members(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.publications
    ADD CONSTRAINT publications_holder_fkey FOREIGN KEY (holder) REFERENCES public.holds(holder) ON DELETE CASCADE;

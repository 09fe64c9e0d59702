BEGIN TRANSACTION;
CREATE TABLE replies (key, model, prompt_version, outcome, text, input_tokens, output_tokens, PRIMARY KEY (key));
INSERT INTO "replies" VALUES('4997b7a2e6efeafdf3e6ded4ed6d5469cc014129d4442c38d68123f37a766e03','mock','0f6f492c458d','ok','new source {label} number 18',50,20);
INSERT INTO "replies" VALUES('3124ad505a5202d9748b1260e2904f931d842762294f75b1a770878a55ec6b61','mock','0f6f492c458d','refused','No.',50,20);
INSERT INTO "replies" VALUES('dbb83cc7d33fb636bbe18fecad687c655236e569277e093a380245cdb55889a5','mock','0f6f492c458d','ok','new source {label} number 19',50,20);
INSERT INTO "replies" VALUES('073a24eba74c762a001d69d3f61ce5e0c0b0779cb92d54a206ecb975f8cc1be6','mock','0f6f492c458d','cut off','half a',50,20);
INSERT INTO "replies" VALUES('6549f5c6770926c09af97c2583f58503ba7da4f28b67ccd41072d4012e1b622f','mock','0f6f492c458d','ok','new source {label} number 15',50,20);
INSERT INTO "replies" VALUES('4857ac44f31f46d51ada50780e9e0641c899abdd66d11014af8e2f4888390f96','mock','0f6f492c458d','cut off','',50,20);
INSERT INTO "replies" VALUES('c015b2615694a940cdd2c47b830bf86de0b7708b2de00f648ef87d70fbb29cd8','mock','0f6f492c458d','ok','new source {label} number 5',50,20);
INSERT INTO "replies" VALUES('b986bc7bbe878d09be5c2c8340e5f5e5137da03ba243f11dd1cb806a91adce77','mock','0f6f492c458d','ok','@ana "très"
bien',50,20);
INSERT INTO "replies" VALUES('038b3393c6d2feb1a882a73c6b6741bbe9c4fadb1d4a0d1b7d0a0200a509529d','mock','0f6f492c458d','ok','new source {label} number 2',50,20);
INSERT INTO "replies" VALUES('2ec36c042709b04a7c50b0a31215b3d00c2aae84b8d5a0a31cf53a9e812a9253','mock','0f6f492c458d','ok','new source {label} number 1',50,20);
INSERT INTO "replies" VALUES('21d86a90b0b63c4776d99b5844bebb2bc1eeeaced9140d02f2358f3964c111f2','mock','0f6f492c458d','ok','new source {label} number 17',50,20);
INSERT INTO "replies" VALUES('201bc2419cb9c9e11c1d95915871b7d3ad4a0a7d17046feec815b2aba88fa3be','mock','0f6f492c458d','ok','new source {label} number 3',50,20);
COMMIT;
PRAGMA user_version=1;

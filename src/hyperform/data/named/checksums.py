"""The expected `store.checksum` of public sets, by folder. It is known where we have the publisher's exact files."""

KNOWN = {
    "webkb/texas/raw": "bca724dea4edb0b31492492d76fefb836e9a2ea955e41395a669bd0a28ed2876",
    "webkb/wisconsin/raw": "7aa12393a7192dbad0fd0f5444535e2f5e8a0ee2f762bf99c1b556b10ee319d1",
    "actor/raw": "74b4f8bcddcfe04ba0e52000953395911276ea79d6a6e9f52d2b60830c24bc86",
    "heterophilous/chameleon/raw": "4c640bd2877fc4f9f101531e2f977bc16445a54e09a5cb01178df608e552f3fd",
    "heterophilous/squirrel/raw": "d436e3b42c0546b105241c0ab0766097074e68e55f67b133eeb9b0162e55cbd9",
    "heterophilous/chameleon_filtered/raw": "bf46f07e1fb5249280447e5fe3100f3e82fc4b93ad1e13ffcfdec924b6ac0bb5",
    "heterophilous/squirrel_filtered/raw": "f06370ffb3116c5de8b7a600005400b2293c025e0ce2f6916d8201a825505ac7",
    "heterophilous/minesweeper/raw": "e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3",
    "planetoid/CiteSeer/raw": "155d44e8cdcb3236cff6077002bc09f015d625a828ce42ddf69c95aecbf2558c",
    "planetoid/Cora/raw": "04dc7e1c384e720479da51957904e3cecbad967e2ead69c56ec124b120144270",
    "planetoid/PubMed/raw": "44d566f4bea24b47cc93a423cf9acb38eb1297bfb07870b54239b6d4b97ebe9d",
    "hgcn/disease_lp": "e001277159dd14dc020bfce956cba718d28e5037c71825ec1b3d3daa2d436668",
    "translation/multi30k/tok": "ec1632742fcfa19a2dd87f8d463abd3c65521d1d37e4bf6eacfab4eceb9756c8",
    "ud_english_ewt": "3b14efca237f2d0920b84ebf0b3b502f8ff8d902c7972ff2ab421e33fd383eee",
}

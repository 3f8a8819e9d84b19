exports_files(["nicd.json"])

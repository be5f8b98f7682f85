"""Where the source tree comes from: a folder, archive or git URL. It is only ever read."""

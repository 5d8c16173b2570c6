"""What a config may say: its keys, its protocols, its files and its flags."""

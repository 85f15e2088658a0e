"""Why a pair differs: claims that were tested."""

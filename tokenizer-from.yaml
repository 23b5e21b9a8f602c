# The pipeline writes the hash of the tokenizer that `tokenizer.from` names here, so that another
# tokenizer under the same name reruns pretraining. Commit this file together with dvc.lock.
from_hashes: {}

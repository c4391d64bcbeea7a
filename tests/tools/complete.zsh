# Usage: zsh -f complete.zsh bash|zsh MANUAL_FOLDER HOME LINE...
# Types each line and a tab at a real shell, and prints the words that sluice would get, each in angle brackets.
zmodload zsh/zpty
shell=$1 manual=${2:A}
export HOME=$3 TERM=dumb INPUTRC=/dev/null
unset XDG_DATA_HOME XDG_CACHE_HOME HF_HOME HF_HUB_CACHE
shift 3
cd

if [[ $shell == bash ]]; then
    zpty typed bash --norc -i
    zpty -w typed "source ${(q)manual}/sluice.bash"
else
    zpty typed zsh -f -i
    zpty -w typed "fpath=(${(q)manual} \$fpath); autoload compinit; compinit -u -D"
fi
zpty -w typed 'sluice() { printf "%s" BEGIN; printf "<%s>" "$@"; printf "%s\n" END; }; echo RE""ADY'
zpty -r typed screen '*READY*'
for line; do
    zpty -w typed $line$'\t'
    zpty -r typed screen '*>END*'
    print -r -- ${${screen##*BEGIN}%END*}
done
zpty -d typed
